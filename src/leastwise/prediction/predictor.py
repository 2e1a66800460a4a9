"""Predictions for a block of rows, with their intervals."""

import warnings
from collections import Counter
from functools import cached_property, partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.matrices import Matrices
from leastwise.data.options import ReadOptions
from leastwise.design.arrays import ArrayReader
from leastwise.design.block import Block
from leastwise.design.formula.expressions import Name
from leastwise.design.new_data import rows_to_predict
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Ability, Estimate
from leastwise.estimators.held_out import HeldOut
from leastwise.moments.coordinates import Combinations
from leastwise.prediction.back import BackTransform
from leastwise.prediction.equation import Equation, Sums
from leastwise.prediction.needs import unused_terms
from leastwise.support.arrays import Floats, Mask
from leastwise.support.distributions import t_critical, t_criticals
from leastwise.support.wording import counted, listed, printable, quoted


class Interval(NamedTuple):
    kind: str  # "prediction" or "confidence"
    level: float
    weight: float | None = None  # of every new observation; by default each row's own

    @property
    def ability(self) -> Ability:
        return "prediction intervals" if self.kind == "prediction" else "confidence intervals"

    @property
    def needs_weights(self) -> bool:
        """Whether to look for them in the new rows."""
        return self.kind == "prediction" and self.weight is None


class Gaps(NamedTuple):
    """Why some rows lack a prediction or an interval. A row counts once, but may have gaps in several columns."""

    incomplete: int
    missing: Counter[str]  # those rows, by column
    reasons: Counter[str]  # the other rows with no prediction
    unweighted: int

    @classmethod
    def of(cls, sums: Sums) -> "Gaps":
        return cls(sums.incomplete, sums.missing, Counter(), 0)

    def merge(self, other: "Gaps") -> "Gaps":
        return Gaps._make(map(add, self, other))

    def sentences(self, weights: str | None) -> list[str]:
        causes = [f"{count:,} {printable(reason)}" for reason, count in self.reasons.most_common()]
        if self.incomplete:
            columns = listed([f"{count:,} in {printable(name)}" for name, count in self.missing.most_common()])
            causes.insert(0, f"{self.incomplete:,} with a gap ({columns})")
        count = self.incomplete + self.reasons.total()
        sentences = [f"No prediction for {counted(count, 'row')}: {listed(causes)}."] if causes else []
        if self.unweighted:
            sentences.append(f"No prediction interval for {counted(self.unweighted, 'row')}. {weight_remedy(weights)}")
        return sentences


NO_GAPS = Gaps(0, Counter(), Counter(), 0)
NOT_DATA = "with no data (a total or a note)"


def weight_remedy(weights: str | None) -> str:
    return (
        f"In a weighted fit it depends on the new observation's weight, so give that, {printable(weights)}, "
        "with the other inputs (or as weight= in Python)."
    )


def column_names(interval: Interval | None) -> tuple[str, ...]:
    """Of a prediction, as a scored file has them. Refuses an interval that makes no sense."""
    if not interval:
        return ("prediction",)
    if interval.kind not in ("prediction", "confidence"):
        raise LeastwiseError(f"The interval's kind is 'prediction' or 'confidence', not {quoted(interval.kind)}.")
    if interval.weight is not None and not 0 < interval.weight < np.inf:
        raise LeastwiseError(f"A new observation's weight must be positive, not {quoted(interval.weight)}.")
    return "prediction", "prediction_low", "prediction_high"


class Predictor:
    """With `back`, the rows of a transformed response are followed by the same in its own units, and any mean."""

    def __init__(self, estimate: Estimate, interval: Interval | None = None, back: bool = False) -> None:
        self.estimate, self.design, self.interval = estimate, estimate.design, interval
        self.column_names, self.whiten = column_names(interval), None
        self.back = BackTransform.of(self.design.spec) if back else None
        if self.back:
            centre, *ends, mean = self.back.column_names(estimate)
            self.column_names += (centre, *ends) if interval else (centre,)
            if estimate.smearing:
                self.column_names += (mean,)
        self.held_out = estimate.section(HeldOut) if interval and interval.kind == "prediction" else None
        if interval:
            self.critical = t_critical(interval.level, estimate.df_tests)
            if estimate.offers(interval.ability):
                self.whiten = Combinations(estimate.system.moments, estimate.system.orthonormal, np.ones(estimate.rank))

    @cached_property
    def unused(self) -> Mask | None:
        """The terms that need not be read. An interval from the moments depends on them all."""
        return None if self.whiten else unused_terms(self.estimate)

    @property
    def lacking(self) -> str | None:
        """If the intervals are undefined, the rest of the sentence "An interval needs ..."."""
        if not self.interval:
            return None
        if self.held_out:
            return self.held_out.shortfall(self.interval.level)
        if self.design.formula.absorbed:  # no method has them then, so the estimator's remedy would not help
            from leastwise.transforms.effects.effects import Effects

            if effects := self.estimate.section(Effects):
                return effects.lacks(self.estimate)[self.interval.ability]
        return self.estimate.lacks.get(self.interval.ability)

    def rows(self, data: Any, options: ReadOptions, whole_rows: bool = False) -> Rows:
        """New data, as this needs it."""
        if reason := self.lacking:
            warnings.warn(f"The intervals are undefined. An interval needs {reason}", stacklevel=4)
        weighted = bool(self.interval and self.interval.needs_weights)
        return rows_to_predict(
            self.design, data, options, whole_rows, weighted=weighted, lenient=True, unused=self.unused
        )

    def widened(self, values: Floats, weights: Any) -> Floats:
        """For new observations of these weights: from confidence intervals, or held-out ones at a weight of 1."""
        weights = np.asarray(weights, float)
        if weights.shape != values.shape[1:] or (weights <= 0).any():
            raise LeastwiseError(f"Give a positive weight for each of the {values.shape[1]:,} rows, or one for all.")
        if self.held_out:
            return self._with_held_out(values[0], weights)
        variance = self.estimate.scaled_variance if self.estimate.offers("prediction intervals") else np.nan
        own = self.critical * np.ldexp(np.sqrt(variance / weights), self.estimate.squares.power)
        margins = np.hypot(values[2] - values[0], own)
        return np.array([values[0], values[0] - margins, values[0] + margins])

    def over(self, rows: Rows) -> Floats:
        """The same as a call gives, for all the rows. Warns of those that are left without a prediction."""
        equation = Equation.of(self.estimate) if isinstance(rows.reader, ArrayReader) and not self.interval else None
        in_place = partial(_in_place, equation) if equation else None
        found = rows.fold(partial(_as_list, self), _joined, True, empty_blocks=True, in_place=in_place)
        values, gaps = found or ([np.empty((len(self.column_names), 0))], NO_GAPS)
        for sentence in gaps.sentences(self.design.spec.weights):
            warnings.warn(sentence, stacklevel=4)
        return values[0] if len(values) == 1 else np.hstack(values)

    def __call__(self, block: Block) -> Floats:
        """For every row read: the estimate, then the interval's ends if one was asked for. NaN where undefined."""
        result = np.full((3 if self.interval else 1, len(block.origin.places)), np.nan)
        if len(block) and (unseen := self.estimate.unseen(block)):
            block = block.take(np.flatnonzero(~np.logical_or.reduce(list(unseen.values()))))
        if len(block):
            self.design.check_levels(block)
            with np.errstate(all="ignore"):
                result[:, block.origin.kept] = self._complete_rows(block)
        result[np.isinf(result)] = np.nan
        return self.with_own_units(result)

    def with_own_units(self, result: Floats) -> Floats:
        if self.back:
            means = [self.back.mean(result[0], self.estimate.smearing)] if self.estimate.smearing else []
            result = np.vstack([result, self.back(result), *means])
        return result

    def notes(self, gaps: Gaps) -> list[str]:
        """For a scored file."""
        response, notes = self.design.formula.response, gaps.sentences(self.design.spec.weights)
        if self.back:
            centre = self.column_names[len(column_names(self.interval))]
            notes.append(
                printable(f"prediction is of {response.label}, and {centre} is in {self.back.column}'s own units.")
            )
        elif not isinstance(response.expression, Name):
            notes.append(printable(f"prediction is of {response.label}."))
        return notes

    def gaps(self, block: Block, values: Floats) -> Gaps:
        """`values` are what a call gave for the block."""
        census = block.origin.census
        needs_weights = (self.whiten or self.held_out) and self.interval and self.interval.needs_weights
        unweighted = np.count_nonzero(np.isnan(self._weights(block))) if needs_weights else 0
        unseen = self._unseen(block) if len(block) else Counter()
        reasons = Counter({f"with {reason}": n for reason, n in (Counter(census.unpredictable) + unseen).items()})
        reasons[NOT_DATA] = values.shape[1] - len(block) - census.skipped - sum(census.unpredictable.values())
        empty = int(self._is_empty(values)[block.origin.kept].sum())
        reasons["that the fit does not determine"] = empty - unseen.total()
        return Gaps(census.skipped, Counter(census.missing), +reasons, int(unweighted))

    def _is_empty(self, values: Floats) -> Mask:
        return np.isnan(values[0])

    def _unseen(self, block: Block) -> Counter[str]:
        """The rows whose group the fit never saw, by group."""
        reasons, counted_already = Counter[str](), np.zeros(len(block), bool)
        for name, unseen in self.estimate.unseen(block).items():
            rows, counted_already = np.flatnonzero(unseen & ~counted_already), counted_already | unseen
            if name in block.groupings:
                reasons.update(f"the unseen {name} {quoted(level)}" for level in block.groupings[name].levels(rows))
            elif len(rows):
                reasons[f"the unseen {name} combination"] += len(rows)
        return reasons

    def outside(self, block: Block) -> dict[str, Mask]:
        """By input column, the block's rows that lie outside the fitted range."""
        return {
            name: (block.origin.inputs[name] < variable.low) | (block.origin.inputs[name] > variable.high)
            for name, variable in self.design.variables.items()
            if variable.low is not None and variable.high is not None and name in block.origin.inputs
        }

    def _weights(self, block: Block) -> Floats:
        assert self.interval
        if self.interval.weight or block.weights is None:
            return np.full(len(block), self.interval.weight or (np.nan if self.design.spec.weights else 1.0))
        return np.where((block.weights > 0) & (block.weights < np.inf), block.weights, np.nan)

    def _with_held_out(self, predictions: Floats, weights: Floats) -> Floats:
        assert self.held_out and self.interval
        ends = self.held_out.ends(self.interval.level)
        return np.vstack([predictions, predictions + ends[:, None] / np.sqrt(weights)])

    def _complete_rows(self, block: Block) -> Floats:
        estimate, predictions = self.estimate, self.estimate.predict(block)
        if block.origin.offset is not None:
            predictions = predictions + block.origin.offset
        if not self.interval:
            return predictions[None]
        if self.held_out:
            return self._with_held_out(predictions, self._weights(block))
        margins = np.full(len(block), np.nan)
        if self.whiten:
            own = estimate.scaled_variance / self._weights(block) if self.interval.kind == "prediction" else None
            for chunk in self.design.chunks(block):
                variances = estimate.variances(coordinates := self.whiten(chunk))
                if estimate.effective:  # the mean's margin has its own t, and adds to the noise's in squares
                    variances *= (t_criticals(self.interval.level, estimate.degrees(coordinates)) / self.critical) ** 2
                spread = np.sqrt(variances + (0 if own is None else own[chunk.rows]))
                margins[chunk.rows] = self.critical * np.ldexp(spread, estimate.squares.power)
        return np.array([predictions, predictions - margins, predictions + margins])


Found = tuple[list[Floats], Gaps]


def _as_list(predict: Predictor, block: Block) -> Found:
    values = predict(block)
    return [values], predict.gaps(block, values)


def _joined(first: Found, second: Found) -> Found:
    return first[0] + second[0], first[1].merge(second[1])


def _in_place(equation: Equation, part: Matrices) -> tuple[int, Found] | None:
    sums = None if part.is_sparse else equation.of_matrix(part.dense_columns())
    return sums and (part.height, ([sums.values[None]], Gaps.of(sums)))
