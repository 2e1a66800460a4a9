"""One group or window on the ordinary pipeline: the route for every estimator, and for what the kernel finds hard."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.data.parts import Parts
from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.profile import Profile
from leastwise.design.rows import Rows
from leastwise.design.spec import Errors, Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimator import Estimator
from leastwise.inference.forecasting.state import may_have_state
from leastwise.many.levels import narrowed
from leastwise.pipeline import holding_out, pose, solve
from leastwise.result import Fit
from leastwise.support.arrays import Integers
from leastwise.support.frozen import frozen
from leastwise.support.wording import Caution, counted

NO_ROWS = "It has no usable rows."


@frozen
class _BlockReader:
    """Its parts are blocks already."""

    design: Design

    @property
    def spec(self) -> Spec:
        return self.design.spec

    def blocks(self, part: Block, precise: bool, survey: bool) -> Iterator[Block]:
        yield part

    def check(self, census: Census) -> None:
        pass

    def designs(self, census: Census) -> list[Design]:
        return [self.design]


def standalone(block: Block) -> Block:
    """As if its rows were all that was read."""
    times = block.origin.times and block.origin.times.take(block.origin.kept)
    of_every_row: dict[str, Any] = {"groupings": block.groupings, "times": times, "weights": block.weights}
    origin = replace(block.origin, places=block.places, kept=slice(None), whole=None, unused=None, **of_every_row)
    return replace(block, origin=origin)


def runs_of(codes: Integers) -> Iterator[tuple[int, Integers]]:
    """Each code, with the rows that have it."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)


def some_rows(block: Block, rows: Integers) -> Block:
    """With a census of their own."""
    some = standalone(block.take(rows))
    inputs = {name: values[~np.isnan(values)] for name, values in some.origin.inputs.items()}  # a term may cover gaps
    inputs = {name: values for name, values in inputs.items() if len(values)}
    with np.errstate(over="ignore"):
        profiles = {name: Profile(len(values), float(values.mean())) for name, values in inputs.items()}
    census = Census(
        rows=len(rows),
        kinds=block.origin.census.kinds,
        ranges={name: (float(values.min()), float(values.max())) for name, values in inputs.items()},
        levels={name: frozenset(labels.levels) for name, labels in some.origin.labels.items()},
        profiles=profiles,
    )
    return replace(some, origin=replace(some.origin, census=census))


def as_rows(blocks: Sequence[Block], design: Design, paths: tuple[str, ...] = ()) -> Rows:
    return Rows(Parts([_with_one_response(block, design) for block in blocks]), _BlockReader(design), paths=paths)


def _with_one_response(block: Block, design: Design) -> Block:
    columns = block.columns
    own = [row for row, key in enumerate(columns.keys) if key.term >= -1 or key == design.layout[-1]]
    if len(own) < len(columns.keys):
        tails = {k: columns.tails[row] for k, row in enumerate(own) if row in columns.tails}
        keys = tuple(columns.keys[row] for row in own)
        columns = replace(columns, keys=keys, values=columns.values[own], rounding=columns.rounding[own], tails=tails)
    return replace(block, columns=columns)


def fit_separately(
    block: Block,
    rows: Integers,
    design: Design,
    estimator: Estimator,
    paths: tuple[str, ...] = (),
    keeps_state: bool = False,
) -> Fit | str:
    """The fit of some of a block's rows, or the reason why they have none."""
    if not len(rows):
        return NO_ROWS
    some = some_rows(block, rows)
    design = narrowed(design, some.origin.census)
    try:
        # With no sample of rows, since the fits of a batch have none, and the two routes must agree.
        own = replace(as_rows([some], design, paths), keeps_latest=keeps_state and may_have_state(design.spec))
        return solve(pose(holding_out(own, estimator), estimator)[0], estimator)
    except LeastwiseError as refusal:
        reason, spec, errors = str(refusal), design.spec, design.spec.errors

    def without(**options: Any) -> Fit | str:
        return fit_separately(
            block, rows, replace(design, spec=replace(spec, **options)), estimator, paths, keeps_state
        )

    # Too few rows or clusters for these folds or errors need not cost the estimates.
    if spec.folds is not None and not estimator.validates(spec) and (errors.clusters or errors.kind == "classical"):
        if isinstance(fit := without(folds=None), str):
            return fit
        return replace(fit, _notes=(*fit._notes, Caution(f"The held-out error is undefined. {reason}")))
    if errors.kind == "classical":
        return reason
    fit = without(errors=Errors())
    return fit if isinstance(fit, str) else _without_errors(fit, errors, reason)


def _without_errors(fit: Fit, errors: Errors, reason: str) -> Fit:
    if not fit.estimate.offers("errors"):
        return fit
    size = len(fit.estimate.system.basis.kept)
    nothing = Covariance(kind=errors.kind, description="undefined", df=0, matrix=np.zeros((size, size)))
    notes = (*fit._notes, Caution(f"The standard errors are undefined. {reason}"))
    return replace(fit, estimate=replace(fit.estimate, covariance=nothing), _notes=notes)


def with_skipped(fit: Fit, count: int) -> Fit:
    note = f"Skipped {counted(count, 'row')} with a missing value."
    return replace(fit, n_skipped=count, _notes=(note, *fit._notes)) if count else fit
