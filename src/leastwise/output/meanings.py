"""What a fit says, in plain sentences: one for each term, the strongest first. Association, never cause."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.design.design import Design, Variable
from leastwise.design.formula.expressions import Call, Name, adoption_in, is_condition, names_in
from leastwise.design.formula.terms import Term, label_of
from leastwise.design.rows import Rows
from leastwise.estimators.folds.section import Validation
from leastwise.inference.after.answer import Answer
from leastwise.inference.events.staggered import Events
from leastwise.inference.result import Result
from leastwise.support.arrays import Floats
from leastwise.support.wording import counted, listed, number, percent, printable

_MOST_SENTENCES = 12
_LEVELS_NAMED = 3
_LOGARITHMS = {"log": 1.0, "log10": math.log(10), "log2": math.log(2)}
_PERIODS = {"a year": 365.25 * 86_400, "a day": 86_400, "an hour": 3600, "a minute": 60, "a second": 1}


@dataclass(frozen=True)
class Effect:
    """A term, or all the terms that make a curve in one column."""

    terms: list[Term]
    indices: list[int]  # of its coefficients

    @property
    def label(self) -> str:
        return label_of(self.terms[0]) if len(self.terms) == 1 else listed(self.columns)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.terms[0] for name in names_in(factor.expression)))


@dataclass(frozen=True)
class Meanings:
    fit: Result
    rows: Rows  # the fitted ones

    @property
    def design(self) -> Design:
        return self.fit.estimate.design

    def title(self) -> str:
        return printable(f"{self._subject} and {listed(self.design.formula.predictors, 2)}")[:70]

    def of_answers(self, answers: Sequence[Answer]) -> list[str]:
        return [printable(f"The table gives each {answer.heading}.") for answer in answers[:3]]

    def lead(self) -> list[str]:
        """The main finding, and how well the model fits."""
        clear = self._sorted[0]
        if events := self.fit.estimate.section(Events):
            finding = self._adoption(events)
        elif clear:
            finding = self._sentence(clear[0])
        elif self.design.formula.terms:
            finding = f"No predictor shows a clear association with {self.design.response}."
        elif self.design.intercept:
            finding = f"The {self.fit.estimate.target} of {self.design.response} is {number(self.fit.coef[0])}."
        else:
            finding = f"The model has only absorbed effects for {self.design.response}."
        return [printable(finding), printable(self._quality())]

    def others(self) -> list[str]:
        clear, unclear, dropped = self._sorted
        first = 0 if self.fit.estimate.section(Events) else 1  # the lead has the other
        sentences = list(map(self._sentence, clear[first:_MOST_SENTENCES]))
        if rest := clear[_MOST_SENTENCES:]:
            sentences.append(f"The table also has {listed([effect.label for effect in rest])}.")
        if unclear and clear:
            sentences.append(
                f"The data leaves the direction uncertain for {listed([effect.label for effect in unclear])}."
            )
        if dropped:
            reason = (
                "The penalty leaves out {}."
                if self.fit.estimate.selects_terms
                else "Other terms already say all that {} could."
            )
            sentences.append(reason.format(listed([effect.label for effect in dropped])))
        return list(map(printable, sentences))

    def proviso(self) -> str:
        formula, effects = self.design.formula, [":".join(each) for each in self.design.formula.absorbed]
        held = "Each comparison holds the model's other terms equal" if len(self._effects) > 1 or effects else ""
        held += f", within the same {listed(effects)}" * bool(effects)
        caveat = "These are associations in this data. They do not show that changing one thing would change another."
        if formula.instrumented:
            instruments = listed([label_of(term) for term in formula.instruments])
            caveat = (
                f"An instrumented estimate is an effect only if {instruments} can reach the response in no other way."
            )
        return printable(f"{held}. {caveat}" if held else caveat)

    @cached_property
    def _effects(self) -> list[Effect]:
        grouped: dict[object, Effect] = defaultdict(lambda: Effect([], []))
        for term, factors in zip(self.design.terms, self.design.formula.terms, strict=True):
            is_numeric = len(factors) == 1 and not self.design.levels_of(factors[0])
            effect = grouped[frozenset(names_in(factors[0].expression)) if is_numeric else factors]
            effect.terms.append(factors)
            effect.indices.extend(position - (not self.design.intercept) for position in term.positions)
        return list(grouped.values())

    @cached_property
    def _intervals(self) -> Floats:
        return self.fit.conf_int()

    @cached_property
    def _sorted(self) -> tuple[list[Effect], list[Effect], list[Effect]]:
        """The clear effects, strongest first; the unclear; and those with no estimate."""
        fit, formula = self.fit, self.design.formula
        estimates, deviations = np.nan_to_num(fit.coef), fit.estimate.deviations
        strengths = np.abs(
            np.nan_to_num(fit.t) if fit.estimate.is_testable else estimates * (1 if deviations is None else deviations)
        )
        instrumented = formula.terms[len(formula.terms) - formula.instrumented :]
        groups: tuple[list[Effect], list[Effect], list[Effect]] = [], [], []
        for effect in (each for each in self._effects if not adoption_in(each.terms[0][0].expression)):
            least_p = np.nan_to_num(fit.p[effect.indices], nan=1).min(initial=1) * len(effect.indices)  # Bonferroni
            is_curve = len(effect.terms) > 1 or effect.terms[0][0].width > 1  # whose columns mean little one by one
            is_unclear = fit.estimate.is_testable and least_p > 1 - fit.level and not is_curve
            is_absent = np.isnan(fit.coef[effect.indices]).all() or (
                fit.estimate.selects_terms and not estimates[effect.indices].any()
            )
            groups[2 if is_absent else int(is_unclear)].append(effect)
        groups[0].sort(key=lambda effect: (effect.terms[0] not in instrumented, -strengths[effect.indices].max()))
        return groups

    def _quality(self) -> str:
        fit, rows = self.fit, counted(self.fit.n, "row")
        if (validation := fit.estimate.section(Validation)) and validation.rmse >= 0 and not validation.within:
            return f"In cross-validation on {rows}, a prediction is typically off by {self._size(validation.rmse, 3)}."
        if not fit.r2 >= 0 or math.isnan(fit.sigma) or not fit.estimate.squares.centred or not self._effects:
            return f"The fit uses {rows}."
        share = "over 99.9%" if 0.999 < fit.r2 < 1 else f"{fit.r2:.{int(not 0.01 < fit.r2 < 0.99)}%}"
        typical = "" if self.design.spec.weights else f", and is typically off by {self._size(fit.sigma, 3)}"
        return f"Over {rows}, the model accounts for {share} of the variation in {self.design.response}{typical}."

    def _sentence(self, effect: Effect) -> str:
        factor, *partners = effect.terms[0]
        if partners:
            return (
                f"How {self._subject} goes with {factor.label} depends on {listed([each.label for each in partners])}."
            )
        if len(effect.terms) > 1 or factor.width > 1:
            columns = listed(effect.columns)
            return f"There is a curve of {self._subject} in {columns}, whose coefficients only make sense together."
        is_crossed = any(factor in term and len(term) > 1 for term in self.design.formula.terms)
        proviso = ", when what it interacts with is zero or at its baseline" * is_crossed
        return f"{self._levels(effect) if self.design.levels_of(factor) else self._slope(effect)}{proviso}."

    @cached_property
    def _logarithm(self) -> tuple[str, float] | None:
        """The column, and what takes its logarithm to a natural one."""
        match self.design.formula.response.expression:
            case Call(function, Name(column)) | Call("", Call(function, Name(column))) if function in _LOGARITHMS:
                return column, _LOGARITHMS[function]
        return None

    @property
    def _subject(self) -> str:
        name, target = self._logarithm[0] if self._logarithm else self.design.response, self.fit.estimate.target
        return name if target == "mean" else f"the {target} of {name}"

    def _size(self, value: float, digits: int) -> str:
        if not self._logarithm:
            return number(value, digits)
        return f"{number(100 * math.expm1(min(value * self._logarithm[1], 700)), min(digits, 3))}%"

    def _change(self, value: float) -> str:
        return f"{self._size(value, 4).lstrip('-')} {'lower' if value < 0 else 'higher'}"

    def _slope(self, effect: Effect) -> str:
        ((factor,),), (index,) = effect.terms, effect.indices
        name, step, size = factor.label, "one unit higher", 1.0
        match factor.expression:
            case Name(column):
                step, size = _step(self.design.variables[column])
            case Call(function, Name(column)) if function in _LOGARITHMS:
                name, step, size = column, "1% higher", math.log(1.01) / _LOGARITHMS[function]
            case Call("scale", Name(column)):
                name, step = column, "one standard deviation higher"
        value, (low, high) = size * self.fit.coef[index], size * self._intervals[index]
        average = " on average" * (self.fit.estimate.target == "mean")
        opening = f"Where {name} is {step}"
        if is_condition(factor.expression):
            opening = f"Where {name[2:-1] if name.startswith('I(') else name}"
        return f"{opening}, {self._subject} is {self._change(value)}{average}{self._interval(low, high)}"

    def _interval(self, low: float, high: float) -> str:
        if not low < high:
            return ""
        return f" ({percent(self.fit.level)} interval {self._size(low, 3)} to {self._size(high, 3)})"

    def _adoption(self, events: Events) -> str:
        value, low, high = (events.columns(self.fit.estimate)[key][-1] for key in ("estimate", "low", "high"))
        if math.isnan(value):
            return "The overall effect of the treatment is not identified."
        change = f"{self._change(value)}{self._interval(low, high)}"
        return f"From their start on, and against the controls, {self._subject} of treated units is {change}."

    def _levels(self, effect: Effect) -> str:
        factor, shift = effect.terms[0][0], not self.design.intercept
        values = {self.design.layout[k + shift].levels[0]: self.fit.coef[k] for k in effect.indices}
        baseline = next((level for level in self.design.levels_of(factor) if level not in values), None)
        values = {level: value for level, value in values.items() if not math.isnan(value)}
        if baseline is not None and len(values) <= _LEVELS_NAMED:
            changes = listed([f"{self._change(value)} for {level}" for level, value in values.items()])
            return f"Against rows where {factor.column} is {baseline}, {self._subject} is {changes}"
        values |= {} if baseline is None else {baseline: 0.0}
        lowest, highest = min(values, key=values.__getitem__), max(values, key=values.__getitem__)
        return (
            f"Among the {len(values):,} levels of {factor.column}, {self._subject} is highest for {highest}, "
            f"where it is {self._change(values[highest] - values[lowest])} than for {lowest}, the lowest"
        )


def _step(variable: Variable) -> tuple[str, float]:
    """A change of a size that the data has seen, in words and in the column's units."""
    span = (variable.high or 0) - (variable.low or 0)
    if variable.kind in ("date", "datetime"):
        unit = 86_400 if variable.kind == "date" else 1
        name = next(
            (name for name, seconds in _PERIODS.items() if span * unit >= 2 * seconds),
            "a day" if unit > 1 else "a second",
        )
        return f"{name} later", _PERIODS[name] / unit
    if not 0 < span < math.inf or 1 <= span < 1e4:
        return "one unit higher", 1.0
    size = 10.0 ** (math.floor(math.log10(span)) - (span > 1))
    return f"{size:,.0f} higher" if 1 < size < 1e15 else f"{size:g} higher", size
