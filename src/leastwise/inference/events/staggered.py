"""Staggered adoption (Sun and Abraham, 2021): the cells' estimates, averaged by their shares of the weight."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.formula.expressions import Call, adoption_in, operands, settings_of, spelt
from leastwise.design.formula.syntax import Factor
from leastwise.design.functions.cohorts import Cell, Cohorts
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.estimators.estimate import Estimate, Section
from leastwise.inference.bootstrap import joint_p_value
from leastwise.inference.events.identification import arbitrary_among, each_alone
from leastwise.support.arrays import Floats
from leastwise.support.distributions import f_tail
from leastwise.support.frozen import frozen
from leastwise.support.wording import Caution, counted, listed, number, p_value

if TYPE_CHECKING:
    from leastwise.inference.after.linear import Combinations


@frozen
class JointTest:
    f: float
    df: int
    df_resid: float
    p_bootstrap: float | None = None

    @property
    def p(self) -> float:
        return f_tail(self.f, self.df, self.df_resid)


@dataclass(frozen=True)
class Events(Section):
    """Each array has an entry for each period, and last one for the overall effect."""

    kind = "events"

    term: int
    periods: list[float]
    estimates: Floats
    stderr: Floats
    df: Floats
    p_bootstrap: Floats | None
    pretrend: JointTest  # that every effect before the start is zero

    @property
    def names(self) -> list[str]:
        return [*(f"period {period:.15g}" for period in self.periods), "ATT"]

    def columns(self, estimate: Estimate, level: float | None = None) -> dict[str, list[Any]]:
        """Those of a coefficient table."""
        from leastwise.inference.after.linear import as_lists, inferred

        level = estimate.design.spec.level if level is None else level
        numbers = inferred(estimate, self.estimates, self.stderr, level, self.df) | {"df": self.df}
        if self.p_bootstrap is not None:
            numbers["p_bootstrap"] = self.p_bootstrap
        return {"name": self.names} | as_lists(numbers)

    def record(self, estimate: Estimate) -> dict[str, Any]:
        columns, test = self.columns(estimate), self.pretrend
        del columns["name"]
        *rows, overall = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        periods = (int(period) if period.is_integer() else period for period in self.periods)
        bootstrap = {} if test.p_bootstrap is None else {"p_bootstrap": test.p_bootstrap}
        return {
            "events": [{"period": period} | row for period, row in zip(periods, rows, strict=True)],
            "att": overall,
            "pretrend": {"f": test.f, "df": test.df, "df_resid": test.df_resid, "p": test.p} | bootstrap,
        }

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        _, cohorts = _adoption(estimate.design, self.term)
        lines = [("Events", f"{counted(len(cohorts.adopters), 'cohort')}, from period -1; ATT averages periods 0 on")]
        if (test := self.pretrend).df and estimate.offers("errors"):
            text = f"F = {number(test.f)} on {test.df:,} and {test.df_resid:,.1f} df, p = {p_value(test.p)}"
            text = "undefined (see the notes)" if math.isnan(test.p) else text.replace("= <", "< ")
            lines.append(("Earlier periods", text))
        return lines

    def notes(self, estimate: Estimate) -> Iterator[str]:
        call, cohorts = _adoption(estimate.design, self.term)
        (time, start), first = map(spelt, operands(call.argument)), cohorts.firsts.min()
        if len(cohorts.controls):
            yield f"Rows whose {start} is {_listed(cohorts.controls)} count as never treated."
        if len(early := cohorts.controls[(cohorts.controls > 0) & (cohorts.controls < first)]):
            yield Caution(
                f"A {start} of {_listed(early)} is before the first {time}, and counts as never treated. If those "
                f'units were treated by then, leave them out: --where "{start} <= 0 or {start} >= {first:.15g}".'
            )
        if len(cohorts.always_treated):
            yield (
                f"Rows whose {start} is {_listed(cohorts.always_treated)} are skipped: they are treated throughout, "
                "so there is no earlier period to measure an effect from."
            )
        if self.pretrend.df and estimate.is_testable and math.isnan(self.pretrend.p):
            yield (
                "The joint test of the earlier periods is undefined: some are not identified, or rest on too few "
                f'clusters. Leave out the earliest times, which few cohorts have, with --where "{time} >= ...".'
            )


def is_staggered(spec: Spec) -> bool:
    return _term_of(spec) is not None


def _term_of(spec: Spec) -> int | None:
    terms = () if spec.formula.is_positional else spec.formula.terms
    return next((k for k, term in enumerate(terms) if adoption_in(term[0].expression)), None)


def with_events(estimate: Estimate, rows: Rows) -> Estimate:
    """`rows` are as they were read."""
    design = estimate.design
    if (term := _term_of(design.spec)) is None:
        return estimate
    from leastwise.inference.after.linear import Combinations

    positions, (factor,) = design.terms[term].positions, design.formula.terms[term]
    levels = [design.layout[position].levels[0] for position in positions]
    weights = rows.fold(partial(_cell_weights, estimate, factor, levels), add, False)
    assert weights is not None
    of_cells = np.array([Cell.of(level).period for level in levels])
    periods = np.unique(of_cells[weights > 0])
    shares = np.column_stack([of_cells[:, None] == periods, of_cells >= 0]) * weights[:, None]
    parts = np.zeros((1, len(design.layout), shares.shape[1]))
    with np.errstate(invalid="ignore"):
        parts[0, positions] = shares / shares.sum(axis=0)
    means = Combinations.of(estimate, parts)
    values, stderr = means.estimates, means.stderr
    df, p_bootstrap = np.where(np.isnan(stderr), np.nan, means.degrees), None
    if design.spec.bootstrap:
        p_bootstrap = np.array([_joint_test(means, [k]).p_bootstrap for k in range(len(values))], float)
    pretrend = _joint_test(means, np.flatnonzero(periods < 0).tolist())
    estimate = estimate.with_section(Events(term, periods.tolist(), values, stderr, df, p_bootstrap, pretrend))
    if np.isnan(values).any():
        caution = _unidentified(design, term)
        return estimate.with_section(arbitrary_among(each_alone(estimate, positions), term, caution))
    return estimate


def _cell_weights(estimate: Estimate, factor: Factor, levels: list[str], block: Block) -> Floats:
    labels = block.origin.labels[factor.column or ""]
    weights = np.ones(len(block)) if block.weights is None else block.weights
    left_out = (section.left_out(block) for section in estimate.sections)
    for mask in (mask for mask in left_out if mask is not None):
        weights = np.where(mask, 0, weights)
    totals = dict(zip(labels.levels, np.bincount(labels.codes, weights, len(labels.levels)), strict=True))
    return np.array([totals.get(level, 0.0) for level in levels])


def _joint_test(means: Combinations, chosen: list[int]) -> JointTest:
    estimate, values = means.estimate, means.estimates[chosen]
    if not (chosen and len(means.coordinates)) or np.isnan(values).any():
        return JointTest(math.nan, len(chosen), math.nan, math.nan if estimate.design.spec.bootstrap else None)
    axes, triangle = np.linalg.qr(means.coordinates[:, chosen])
    along = np.linalg.solve(triangle.T, np.ldexp(values, -estimate.squares.power))
    f, p_bootstrap = estimate.wald(axes.T, along), joint_p_value(estimate, axes.T, along)
    # One period that rests on a single cluster has far too small an error, and would decide the test.
    df = math.nan if np.isnan(means.degrees[chosen]).any() else float(estimate.joint_degrees(axes.T))
    return JointTest(f, len(chosen), df, p_bootstrap)


def _adoption(design: Design, term: int) -> tuple[Call, Cohorts]:
    call = adoption_in(design.formula.terms[term][0].expression)
    assert call
    return call, Cohorts.from_settings(settings_of(call, design.spec.learned))


def _unidentified(design: Design, term: int) -> str:
    call, cohorts = _adoption(design, term)
    time, start = map(spelt, operands(call.argument))
    opening = f"Effects of {design.terms[term].label} are not identified, and are left undefined"
    if len(cohorts.controls):
        return (
            f"{opening}. Each cohort needs rows at its start less 1, so {time} must count in steps of 1, as year(date) "
            f"does. Each {time} needs untreated rows, and no other term may stand for the treatment. Leave out cohorts "
            "or times that fall short with --where."
        )
    remedy = f"Units that are never treated need a {start} outside the data's times, such as 9999, rather than a gap."
    if len(cohorts.adopters) > 1:
        last = f'--where "{time} < {cohorts.adopters[-1]:.15g}"'
        remedy += f" If there are none, make the last cohort the controls: {last}."
    return f"{opening}: no unit is left untreated to compare with. {remedy}"


def _listed(starts: Floats) -> str:
    return listed([f"{start:.15g}" for start in starts])
