"""The rows to draw: all of a small table, or a seeded sample of a large one together with its extreme rows."""

import zlib
from functools import partial, reduce

import numpy as np

from leastwise.data.places import Places
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.time.axis import time_column
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.influence import Measurer
from leastwise.prediction.predictor import Predictor
from leastwise.support.arrays import Array, Integers
from leastwise.support.frozen import frozen
from leastwise.support.hashing import scrambled

SIZE = 2000
EXTREMES = 10  # at each end of each measure
_MEASURES = ("x", "time", "observed", "fitted", "residual", "standardised", "leverage", "cooks")


@frozen
class Sample:
    """A row's random `priority` comes from its place alone, so the sample does not depend on the batches."""

    total: int
    square: float  # the scaled sum of squared residuals of all the rows
    columns: dict[str, Array]
    latest: dict[str, Array]  # the same columns of the last rows in time, which a forecast follows

    @classmethod
    def of(cls, square: float, columns: dict[str, Array]) -> "Sample":
        return cls(len(columns["priority"]), square, columns, columns if "time" in columns else {})

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    @property
    def random_rows(self) -> Integers:
        return np.argsort(self["priority"])[:SIZE]

    @property
    def caption(self) -> str:
        is_thinned = self.total > len(self["priority"])
        return f"A random {SIZE:,} of {self.total:,} rows, plus the extremes" if is_thinned else ""

    def thinned(self) -> "Sample":
        if len(self["priority"]) <= SIZE:
            return self
        keep = [np.argpartition(self["priority"], SIZE)[:SIZE]]
        for values in (self[name] for name in _MEASURES if name in self.columns):
            keep += [np.argpartition(side, EXTREMES)[:EXTREMES] for side in (values, -values)]
        last = np.argpartition(self.latest["time"], -SIZE)[-SIZE:] if self.latest else np.arange(0)
        columns = _rows(self.columns, np.unique(np.concatenate(keep)))
        return Sample(self.total, self.square, columns, _rows(self.latest, last))

    def merge(self, other: "Sample") -> "Sample":
        columns, latest = _joined(self.columns, other.columns), _joined(self.latest, other.latest)
        return Sample(self.total + other.total, self.square + other.square, columns, latest).thinned()

    def since(self, start: float) -> "Sample":
        """The rows from that time on: all of them, if they are among the latest."""
        is_whole = self.total <= SIZE or self.latest["time"].min() < start
        columns = self.latest if is_whole else self.columns
        columns = _rows(columns, np.flatnonzero(columns["time"] >= start))
        return Sample(len(columns["priority"]) if is_whole else self.total, self.square, columns, {})


def _rows(columns: dict[str, Array], rows: Integers) -> dict[str, Array]:
    return {name: values[rows] for name, values in columns.items()}


def _joined(first: dict[str, Array], second: dict[str, Array]) -> dict[str, Array]:
    return {name: np.concatenate([values, second[name]]) for name, values in first.items()}


def _inputs(design: Design) -> tuple[list[str], list[str]]:
    """The numeric predictors and the categories, if the fitted value can be drawn against them."""
    numeric = [name for name, variable in design.variables.items() if not variable.levels]
    groups = [name for name, variable in design.variables.items() if variable.levels]
    if design.formula.absorbed or not set(groups) <= {factor.column for factor in design.formula.factors if groups}:
        return [], []
    return ([], []) if any(design.variables[name].low is None for name in numeric) else (numeric, groups)


def axis_and_group(design: Design) -> tuple[str | None, str | None]:
    """The one numeric predictor and the one category, if the model has no more than that."""
    numeric, groups = _inputs(design)
    if len(numeric) > 1 or len(groups) > 1:
        return None, None
    return next(iter(numeric), None), next(iter(groups), None)


def two_factors(design: Design) -> list[str]:
    """The two categories, if the model has just those. The one with more levels comes first."""
    numeric, groups = _inputs(design)
    if numeric or len(groups) != 2:
        return []
    return sorted(groups, key=lambda name: -len(design.variables[name].levels))


def draw_sample(estimate: Estimate, rows: Rows, seed: int) -> Sample:
    measure = Measurer(estimate, estimate.scores()) if estimate.offers("diagnostics") else Predictor(estimate)
    sample = rows.fold(
        partial(_block_sample, estimate.design, measure, seed), Sample.merge, getattr(measure, "precise", False)
    )
    if sample is None:
        raise LeastwiseError("The data has no complete rows to draw. If it is an iterator, the fit has used it up.")
    return sample


def _block_sample(design: Design, measure: Measurer | Predictor, seed: int, block: Block) -> Sample:
    places, (axis, group) = block.places, axis_and_group(design)
    columns = {"priority": _priorities(places, seed), "line": places.numbers, "observed": block.observed}
    if axis:
        columns["x"] = block.origin.inputs[axis]
    if (time := time_column(design)) in block.origin.inputs:
        columns["time"] = block.origin.inputs[time or ""]
    for key, name in zip(("group", "second"), [group] if group else two_factors(design), strict=False):
        design.check_levels(block)
        labels, known = block.origin.labels[name], {level: k for k, level in enumerate(design.variables[name].levels)}
        columns[key] = np.array([known[level] for level in labels.levels])[labels.codes]
    if isinstance(measure, Predictor):
        return Sample.of(np.nan, columns | {"fitted": measure(block)[0, block.origin.kept]}).thinned()
    each_chunk = (
        Sample.of(
            float(m.chunk.residuals @ m.chunk.residuals),
            {name: values[m.chunk.rows] for name, values in columns.items()}
            | {"fitted": m.observed - m.residual}
            | ({} if m.chunk.root_weights is None else {"weighted residual": m.residual * m.chunk.root_weights})
            | {name: getattr(m, name) for name in ("residual", "standardised", "leverage", "cooks")},
        )
        for m in measure(block)
    )
    return reduce(Sample.merge, each_chunk).thinned()


def _priorities(places: Places, seed: int) -> Array:
    """A hash of each place."""
    start = np.random.default_rng([seed, zlib.crc32(ascii(places.origin).encode())]).integers(1 << 63, dtype=np.uint64)
    return scrambled(places.numbers.astype(np.uint64), start)
