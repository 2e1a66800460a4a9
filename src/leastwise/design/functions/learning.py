"""A pass before the fit, for terms that depend on all the rows: knots, breaks, cohorts, and what to scale by.

As in R, every row that has the term's own inputs counts, even one that another column's gap keeps out of the fit.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.parts import Parts, merged
from leastwise.design.formula.expressions import LEARNED, SPLINES, Call, Expression, calls_in, operands, spelt
from leastwise.design.functions.cohorts import Cohorts
from leastwise.design.functions.evaluation import Evaluator
from leastwise.design.functions.quantiles import Sample, quantiles
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Floats
from leastwise.support.wording import printable

Learned = dict[str, tuple[float, ...]]
Chosen = Callable[[Learned, Any], Iterator[Evaluator]]  # a part's rows that pass the filter, a batch at a time


def to_learn(expressions: Iterable[Expression]) -> list[Call]:
    calls = (call for expression in expressions for call in calls_in(expression, LEARNED))
    return list(dict.fromkeys(c for c in calls if not (c.knots and c.knots.given is not None and c.knots.ends)))


def learn(calls: list[Call], parts: Parts[Any], chosen: Chosen, learned: Learned) -> Learned:
    """Terms inside others come first, as in ns(scale(x), df=3)."""
    while waiting := [call for call in calls if spelt(call) not in learned]:
        ready = [call for call in waiting if set(waiting).isdisjoint(calls_in(call.argument, LEARNED))]
        batches = partial(chosen, learned)
        if adoption := next((call for call in ready if call.function == "sunab"), None):
            cohorts = _fold(parts, batches, partial(Cohorts.of, adoption), Cohorts.merge)
            learned = learned | {spelt(adoption): _checked(adoption, cohorts).settings}
            continue
        seen = _fold(parts, batches, partial(_summaries, ready), _merged_summaries) or [_NOTHING] * len(ready)
        for call, summary in zip(ready, seen, strict=True):
            learned = learned | {spelt(call): _settings(call, summary, partial(_fold_values, parts, batches, call))}
    return learned


def _checked(call: Call, cohorts: Cohorts | None) -> Cohorts:
    if cohorts is None or not len(cohorts.adopters):
        time, start = (printable(spelt(each)) for each in operands(call.argument))
        raise LeastwiseError(
            f"sunab() finds no cohort with rows both before and from its start. {start} must be the {time} at which a "
            f"unit is first treated, and {time} the time itself, not the time since then."
        )
    return cohorts


class _Summary(NamedTuple):
    rows: int
    low: float
    high: float
    mean: float
    spread: float  # the root of the sum of squares about the mean, which cannot overflow
    sample: Sample

    def merge(self, other: "_Summary") -> "_Summary":
        rows, gap = self.rows + other.rows, other.mean - self.mean
        share = other.rows / (rows or 1)
        spread = math.hypot(self.spread, other.spread, gap * math.sqrt(self.rows * share))
        low, high = min(self.low, other.low), max(self.high, other.high)
        return _Summary(rows, low, high, self.mean + gap * share, spread, self.sample.merge(other.sample))


_NOTHING = _Summary(0, math.inf, -math.inf, 0.0, 0.0, Sample([]))


def _values(call: Call, rows: Evaluator) -> Floats:
    values = rows.value(call.argument).parts[0]
    usable = np.isfinite(values)
    if call.knots and call.knots.ends:
        usable &= (call.knots.ends[0] <= values) & (values <= call.knots.ends[1])
    return values if usable.all() else values[usable]


def _summaries(calls: list[Call], rows: Evaluator) -> list[_Summary]:
    return [_summary(call, _values(call, rows)) for call in calls]


def _summary(call: Call, values: Floats) -> _Summary:
    if not len(values):
        return _NOTHING
    low, high, mean, spread = float(values.min()), float(values.max()), 0.0, 0.0
    if call.function == "scale":
        mean, unit = low + float((values - low).mean()), high - low or 1.0
        spread = unit * math.sqrt((((values - mean) / unit) ** 2).sum())
    needs_quantiles = call.function in SPLINES and call.knots and call.knots.count and call.knots.given is None
    return _Summary(len(values), low, high, mean, spread, Sample([values] if needs_quantiles else []))


def _merged_summaries(first: list[_Summary], second: list[_Summary]) -> list[_Summary]:
    return [a.merge(b) for a, b in zip(first, second, strict=True)]


def _settings(call: Call, seen: _Summary, fold: Any) -> tuple[float, ...]:
    name, knots = printable(spelt(call)), call.knots
    if not seen.low < seen.high:
        raise LeastwiseError(f"{name} needs two different values or more, and the rows have not. Remove the term.")
    if knots is None:
        return seen.mean, seen.spread / math.sqrt(seen.rows - 1)
    low, high = knots.ends or (seen.low, seen.high)
    if call.function == "cut":
        margin = (high - low) / 1000
        return low - margin, *np.linspace(low, high, knots.count + 2)[1:-1].tolist(), high + margin
    if knots.given is None:
        shares = np.arange(1, knots.count + 1) / (knots.count + 1)
        return low, *(quantiles(shares, seen.rows, seen.sample, fold).tolist() if knots.count else ()), high
    if not low <= knots.given[0] <= knots.given[-1] <= high:
        raise LeastwiseError(
            f"{name} has a knot outside the data, which runs from {low:g} to {high:g}. Move it inside."
        )
    return low, *knots.given, high


def _fold(parts: Parts[Any], batches: Any, summarise: Callable[[Evaluator], Any], merge: Any) -> Any:
    return parts.fold(lambda part: merged(map(summarise, batches(part)), merge), merge)


def _fold_values(parts: Parts[Any], batches: Any, call: Call, summarise: Callable[[Floats], Any], merge: Any) -> Any:
    return _fold(parts, batches, lambda rows: summarise(_values(call, rows)), merge)
