"""Puts any question that one fit answers to each of many."""

import numbers
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import add
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Unpack

import numpy as np

from leastwise.data.options import ReadOptions
from leastwise.data.source import source
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.inference.diagnostics import Diagnosis
from leastwise.many.counting import cautions_among
from leastwise.many.levels import has_known_levels
from leastwise.many.members import Members, Replies
from leastwise.many.results import GroupResults
from leastwise.many.separate import as_rows, runs_of, some_rows
from leastwise.result import Fit
from leastwise.support.arrays import Integers
from leastwise.support.wording import Caution, counted

if TYPE_CHECKING:
    import polars as pl


Arguments = ParamSpec("Arguments")


class SplitRows:
    """A table's rows, read once and held by group. They are those that were `fitted`, or else new ones."""

    def __init__(
        self, members: Members, data: Any, options: ReadOptions, fitted: bool = True, only: set[int] | None = None
    ) -> None:
        """`only` those members' rows are held, if it is given."""
        self.members, self.fitted, self.observed = members, fitted, list(members.observed(data, options, fitted))
        self.blocks, self.count = defaultdict[int, list[Block]](list), 0
        for response, (_, rows) in enumerate(self.observed):
            split = partial(_by_member, members, response, only)
            for count, blocks in rows.fold(split, add, True, empty_blocks=True) or ():
                self.count += count
                for member, block in blocks.items():
                    self.blocks[member].append(block)

    def of(self, member: int, fit: Fit) -> Rows:
        design = fit.estimate.design
        if not self.members.labels:
            return self.observed[member][1]
        blocks = self.blocks[member] if self.fitted else list(_with_known_levels(self.blocks[member], design))
        if not blocks:
            raise LeastwiseError("The data has no usable rows of this group.")
        return as_rows(blocks, design)


def _by_member(
    members: Members, response: int, only: set[int] | None, block: Block
) -> list[tuple[int, dict[int, Block]]]:
    """With the number of rows that were read."""
    runs = runs_of(members.groups_of(block)) if len(block) else ()
    rows = {group * len(members.responses) + response: own for group, own in runs}
    blocks = {member: _with_evaluator(block, own) for member, own in rows.items() if only is None or member in only}
    return [(len(block.origin.places), blocks)]


def _with_evaluator(block: Block, rows: Integers) -> Block:
    """Slopes need it, to work out the formula's derivatives."""
    some, evaluator = some_rows(block, rows), block.origin.evaluator
    return replace(some, origin=replace(some.origin, evaluator=evaluator and evaluator.take(rows)))


def _with_known_levels(blocks: list[Block], design: Design) -> Iterator[Block]:
    for block in blocks:
        if len(known := np.flatnonzero(has_known_levels(design, block))):
            yield some_rows(block, known)


def scores(members: Members, data: Any, options: ReadOptions) -> "Replies[dict[str, Any]]":
    """A row that cannot be read has no known group, so those left out are counted for all groups together."""
    rows = SplitRows(members, data, options, fitted=False)

    def score(member: int, fit: Fit) -> dict[str, Any]:
        return vars(fit.score(rows.of(member, fit)))

    found = members.ask(score, lambda score: score["notes"])
    answers = {
        k: {key: each[key] for key in ("n", "rmse", "mae", "r2", "coverage")} for k, each in found.answers.items()
    }
    notes = found.notes
    if left := (rows.count - sum(each["n"] for each in answers.values())) // len(members.responses):
        notes = [
            Caution(f"Skipped {counted(left, 'row')} with no response, or no prediction by a group's fit."),
            *notes,
        ]
    return Replies(members, answers, notes)


def forecasts(
    members: Members, future: Any, hold: Mapping[str, Any] | None, level: float | None, options: ReadOptions
) -> "Replies[pl.DataFrame]":
    from leastwise.many.forecasts import future_rows_by_group, of_cohort

    count = len(members.responses)

    def alike(member: int, fit: Fit, frame: "pl.DataFrame") -> dict[int, "pl.DataFrame"]:
        group, grouped = members.locate(member)
        frames = of_cohort(grouped, group, fit, frame, fit._held(hold, True), fit._level(level))
        return {later * count + member % count: each for later, each in frames.items()}

    if isinstance(future, numbers.Number | None):
        return members.ask(lambda _, fit: fit.forecast(future, hold=hold, level=level), alike=alike)
    data = source(future, reread=True, **options)
    tables = members.labels and future_rows_by_group(members.labels, members.responses[0].design, data)

    def at_rows(member: int, fit: Fit) -> "pl.DataFrame":
        if not isinstance(tables, dict):
            return fit.forecast(data, hold=hold, level=level)
        if member // count not in tables:
            raise LeastwiseError("The future rows have none of this group.")
        return fit.forecast(tables[member // count], hold=hold, level=level, **options)

    return members.ask(at_rows)


def as_frame(answer: Any) -> "pl.DataFrame":
    """A record becomes a row of its single values, with its sentences joined."""
    import polars as pl

    if isinstance(answer, pl.DataFrame):
        return answer
    values = answer if isinstance(answer, dict) else _fields(answer)
    row = {name: value for name, value in values.items() if not isinstance(value, dict | tuple)}
    row |= values.get("back", {})
    if "notes" in values:
        row["notes"] = " ".join(values["notes"])
    if isinstance(answer, Diagnosis):
        row["findings"] = " ".join(finding.sentence for finding in answer.findings)
    return pl.DataFrame([row])


def _fields(record: Any) -> dict[str, Any]:
    return record._asdict() if hasattr(record, "_asdict") else vars(record)


def _warned(replies: Replies[Any]) -> "pl.DataFrame":
    for caution in cautions_among(replies.notes):
        warnings.warn(str(caution), stacklevel=3)
    return replies.frame(as_frame)


def _of_each(
    method: Callable[Concatenate[Fit, Arguments], Any], reads_rows: bool = False
) -> "Callable[Concatenate[Any, Arguments], pl.DataFrame]":
    """A method of `Fit` as one of many fits. If it `reads_rows`, each fit is given only those of its group."""

    def ask(self: "GroupQuestions", /, *arguments: Any, **keywords: Any) -> "pl.DataFrame":
        call: Callable[..., Any] = method
        if not reads_rows:
            return _warned(self._members.ask(lambda _, fit: call(fit, *arguments, **keywords)))
        options: Any = {name: keywords.pop(name) for name in ReadOptions.__annotations__ if name in keywords}
        data, *others = arguments or [keywords.pop("data")]
        rows = SplitRows(self._members, data, options)
        return _warned(self._members.ask(lambda member, fit: call(fit, rows.of(member, fit), *others, **keywords)))

    ask.__name__, ask.__doc__ = method.__name__, f"`Fit.{method.__name__}` for each fit, as one frame."
    return ask


class GroupQuestions(GroupResults):
    """Each answer is a frame that starts with the key. A fit that refuses has no rows, and a warning names it."""

    at = _of_each(Fit.at)
    test = _of_each(Fit.test)
    anova = _of_each(Fit.anova)
    means = _of_each(Fit.means)
    contrasts = _of_each(Fit.contrasts)
    combine = _of_each(Fit.combine)
    invert = _of_each(Fit.invert)
    effects = _of_each(Fit.effects)
    path = _of_each(Fit.path)
    cv_curve = _of_each(Fit.cv_curve)
    slopes = _of_each(Fit.slopes, reads_rows=True)
    diagnose = _of_each(Fit.diagnose, reads_rows=True)
    influence = _of_each(Fit.influence, reads_rows=True)

    def forecast(
        self,
        steps: Any,
        *,
        hold: Mapping[str, Any] | None = None,
        level: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> "pl.DataFrame":
        """`Fit.forecast` for each fit, as one frame. Future rows that name their group are for that group alone."""
        return _warned(forecasts(self._members, steps, hold, level, options))

    def score(self, data: Any, **options: Unpack[ReadOptions]) -> "pl.DataFrame":
        """`Fit.score` for each fit, on the rows of its group, as one frame."""
        return _warned(scores(self._members, data, options))
