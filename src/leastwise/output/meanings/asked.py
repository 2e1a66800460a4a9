"""The answer to a question that was asked, in a few sentences and in the response's own units."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from leastwise.design.design import Variable, value_text
from leastwise.design.time.cadence import SECONDS
from leastwise.inference.after.answer import Answer
from leastwise.output.meanings.relations import seen_step
from leastwise.output.meanings.units import Contrast, Units, figure
from leastwise.prediction.back import OwnUnits
from leastwise.support.frozen import frozen
from leastwise.support.wording import counted, listed, percent

_MOST = 3


@frozen
class AnswerSentences:
    units: Units

    def sentences(self, answers: Sequence[Answer]) -> list[str]:
        tell = {
            "means": self._means,
            "contrasts": self._contrasts,
            "slopes": self._slopes,
            "combinations": self._combinations,
            "inverse": self._inverse,
            "forecast": self._forecast,
            "backtest": self._backtest,
        }
        found = [sentence for answer in answers if answer.key in tell for sentence in tell[answer.key](answer)]
        return found[:_MOST] or (["The fit does not determine the answer."] if answers else [])

    @cached_property
    def _own(self) -> OwnUnits:
        return OwnUnits.of(self.units.estimate.design)

    def _in_own_units(self, answer: Answer) -> dict[int, Contrast]:
        found = {k: Contrast(*self._own(np.array(each)[:, None])[:, 0]) for k, each in _defined(answer).items()}
        return {k: each for k, each in found.items() if not math.isnan(each.value)}

    def _value(self, found: Contrast, place: str = "", variable: Variable | None = None) -> str:
        """With enough digits to tell the ends of its interval apart."""
        width, digits = found.high - found.low, 4
        if 0 < width < math.inf and found.value:
            digits = min(max(2 + math.ceil(math.log10(abs(found.value) / width)), 3), 15)

        def text(value: float) -> str:
            return (
                value_text(variable, round(value)) if variable and variable.kind in SECONDS else figure(value, digits)
            )

        words = f"{text(found.value)} {place}".rstrip()
        if math.isinf(width):
            return f"{words} (its {self.units.interval} is unbounded)"
        return f"{words} ({self.units.interval} {text(found.low)} to {text(found.high)})" if width > 0 else words

    def _means(self, answer: Answer) -> Iterator[str]:
        if not (means := self._in_own_units(answer)):
            return
        target = self._own.centre(self.units.estimate)
        if self._own.back and target.endswith("quantile"):  # a falling transform turns it round
            target = "fitted value"
        ordered = sorted(means, key=lambda k: -means[k].value)
        told = [
            self._value(means[k], f"for {answer.columns['level'][k]}{_within(answer, k)}")
            for k in (ordered[0], ordered[-1])
        ]
        opening = f"By {_varying(answer)[0]}, the {target} of {self._own.name} is"
        if len(ordered) > 1:
            yield f"{opening} highest at {told[0]}, and lowest at {told[1]}."
        else:
            yield f"{opening} {told[0]}."

    def _contrasts(self, answer: Answer) -> Iterator[str]:
        if not (contrasts := _defined(answer)):
            return
        k = max(contrasts, key=lambda k: abs(contrasts[k].value))
        pair, within = answer.columns["name"][k].split(" - "), _within(answer, k)
        places = f"for {pair[0]} against {pair[1]}" if len(pair) == 2 else f"for {answer.columns['name'][k]}"
        widest = contrasts[k]
        if len(pair) == 2 and widest.value < 0:
            widest, places = widest.times(-1), f"for {pair[1]} against {pair[0]}"
        opening = f"{'At the widest gap by' if len(contrasts) > 1 else 'By'} {_varying(answer)[0]}"
        yield f"{opening}, {self.units.subject} is {self.units.stated(widest, places + within)}."
        level = self.units.estimate.design.spec.level
        if tested := [p for p in answer.columns["p"] if not math.isnan(p)]:
            clear = sum(p <= 1 - level for p in tested)
            if len(tested) == 1:
                yield f"That difference is {'clear' if clear else 'not clear'} at the {percent(level)} level."
            else:
                count = f"{clear or 'none'} {'is' if clear <= 1 else 'are'}"
                yield f"Of the {len(tested):,} differences, {count} clear at the {percent(level)} level."

    def _slopes(self, answer: Answer) -> Iterator[str]:
        for k, slope in _defined(answer).items():
            name = answer.columns["name"][k]
            words, size = seen_step(self.units.estimate.design.variables[name])
            change = self.units.stated(slope.times(size))
            yield f"By the average slope, where {name} is {words}, {self.units.subject} is {change}{slope.doubt}."

    def _combinations(self, answer: Answer) -> Iterator[str]:
        for k, found in _defined(answer).items():
            yield f"The estimate of {answer.labels[k]} is {self._value(found)}."

    def _inverse(self, answer: Answer) -> Iterator[str]:
        found, name = _defined(answer), answer.heading.rpartition(" for a reading of ")[0]
        missing = len(answer.labels) - len(found)
        if len(found) + bool(missing) > _MOST:
            ordered = sorted(found.values(), key=lambda each: each.value)
            low, high = (self._value(each, variable=answer.units) for each in (ordered[0], ordered[-1]))
            yield f"For {counted(len(found), 'reading')}, {name} is from {low} to {high}."
        else:
            for k, each in found.items():
                yield f"For the reading {answer.labels[k]}, {name} is {self._value(each, variable=answer.units)}."
        if missing:
            yield f"There is no answer for {counted(missing, 'reading')}."

    def _forecast(self, answer: Answer) -> Iterator[str]:
        if not (found := self._in_own_units(answer)):
            return
        time = answer.heading.removeprefix("forecast for ")
        is_dated = not isinstance(answer.columns["time"][0], int | float)
        ends = dict.fromkeys((min(found), max(found)))
        told = [
            self._value(found[k], f"for {answer.labels[k] if is_dated else f'{time} {answer.labels[k]}'}") for k in ends
        ]
        yield f"The forecast of {self._own.name} is {listed(told)}."
        if (peak := max(found, key=lambda k: found[k].value)) not in ends:
            yield f"It is highest in between, at {self._value(found[peak], f'for {answer.labels[peak]}')}."

    def _backtest(self, answer: Answer) -> Iterator[str]:
        columns = answer.columns
        (own, repeating), coverage = columns["mae"], columns["coverage"][0]
        yield (
            f"In a backtest from {counted(columns['origins'][0], 'origin')}, forecasts of {self._own.name} were off by "
            f"{figure(own)} on average, against {figure(repeating)} for repeating the {columns['name'][1]}."
        )
        if not math.isnan(coverage):
            yield f"Their {self.units.interval}s held {coverage:.0%} of the {columns['n'][0]:,} outcomes."


def _defined(answer: Answer) -> dict[int, Contrast]:
    rows = map(Contrast, *(answer.columns[key] for key in ("estimate", "low", "high")))
    return {k: each for k, each in enumerate(rows) if not math.isnan(each.value)}


def _varying(answer: Answer) -> tuple[str, str]:
    """The predictors of means or contrasts, and those that they are within."""
    _, heading = answer.heading.split(" of " if answer.key == "contrasts" else " for ", 1)
    names, _, by = heading.partition(" | ")
    return names, by


def _within(answer: Answer, row: int) -> str:
    return f" when {_varying(answer)[1]} is {answer.columns['within'][row]}" if "within" in answer.columns else ""
