"""Prediction error on new data."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.formula.expressions import Name
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.notes import row_notes
from leastwise.prediction.predictor import NO_GAPS, NOT_DATA, Gaps, Interval, Predictor
from leastwise.support.wording import for_terminal, number, printable


@dataclass(frozen=True)
class Score:
    """Over the `n` rows that have both a response and a prediction, unweighted. R² is about their own mean."""

    n: int
    rmse: float
    mae: float
    r2: float
    n_skipped: int = 0  # rows with no response or no prediction
    notes: tuple[str, ...] = ()
    coverage: float = math.nan  # the share within their prediction intervals, at the fit's level

    def __str__(self) -> str:
        lines = [f"Rows   {self.n:,}" + f" ({self.n_skipped:,} skipped)" * bool(self.n_skipped)]
        lines += [
            f"{name:<7}{number(value)}" for name, value in (("RMSE", self.rmse), ("MAE", self.mae), ("R²", self.r2))
        ]
        if not math.isnan(self.coverage):
            lines.append(f"Within their prediction intervals: {self.coverage:.1%}")
        return for_terminal("\n".join([*lines, *self.notes]))


class _Errors(NamedTuple):
    """Norms are kept in place of sums of squares, which could overflow."""

    rows: int
    error_norm: float
    absolute: float
    mean: float
    spread_norm: float
    census: Census
    gaps: Gaps
    bounded: int = 0  # rows that have an interval
    covered: int = 0

    def merge(self, other: "_Errors") -> "_Errors":
        rows, gap = self.rows + other.rows, other.mean - self.mean
        share = other.rows / (rows or 1)
        spread = math.hypot(self.spread_norm, other.spread_norm, gap * math.sqrt(self.rows * share))
        return _Errors(
            rows,
            math.hypot(self.error_norm, other.error_norm),
            self.absolute + other.absolute,
            self.mean + gap * share,
            spread,
            self.census.merge(other.census),
            self.gaps.merge(other.gaps),
            self.bounded + other.bounded,
            self.covered + other.covered,
        )


def _errors(predict: Predictor, block: Block) -> _Errors:
    values = predict(block)
    predictions, *ends = values[:, block.origin.kept]
    gaps = predict.gaps(block, values)
    low, high = ends or np.full((2, len(block)), np.nan)
    errors, is_covered = block.observed - predictions, (low <= block.observed) & (block.observed <= high)
    observed, errors = block.observed[~np.isnan(errors)], errors[~np.isnan(errors)]
    if not len(errors):
        return _Errors(0, 0.0, 0.0, 0.0, 0.0, block.origin.census, gaps)
    mean = float(observed[0] + (observed - observed[0]).mean())
    return _Errors(
        len(errors),
        float(np.hypot.reduce(errors, initial=0)),
        float(np.abs(errors).sum()),
        mean,
        float(np.hypot.reduce(observed - mean, initial=0)),
        block.origin.census,
        gaps,
        int(np.count_nonzero(low <= high)),
        int(np.count_nonzero(is_covered)),
    )


def score(estimate: Estimate, rows: Rows) -> Score:
    spec = estimate.design.spec
    interval = None if spec.weights else Interval("prediction", spec.level)  # scored rows have no weights
    predict = Predictor(estimate, interval)
    total = rows.fold(partial(_errors, predict), _Errors.merge, True, empty_blocks=True)
    if not total or not total.rows:
        raise LeastwiseError("No rows have both the response and every predictor, so there is nothing to score.")
    ratio = total.error_norm / (total.spread_norm or math.nan)
    census, rmse = total.census, total.error_norm / math.sqrt(total.rows)
    unpredicted = census.rows - total.rows + sum(census.unpredictable.values())
    reasons = total.gaps.reasons.copy()
    del reasons[NOT_DATA]  # the notes on rows count those, and the gaps, with the response's
    notes = [*census.notes, *row_notes(census), *NO_GAPS._replace(reasons=reasons).sentences(None)]
    if not total.spread_norm:
        notes.append("The response is constant in these rows, so R² is undefined.")
    if spec.weights:
        notes.append("The coverage is undefined: a prediction interval needs a weight, and a score is unweighted.")
    elif predict.lacking:
        notes.append(f"The coverage is undefined: a prediction interval needs {predict.lacking}")
    elif not total.bounded:
        notes.append("The coverage is undefined: none of these rows has a prediction interval.")
    if not isinstance((response := estimate.design.formula.response).expression, Name):
        notes.append(f"The errors are those of {response.label}.")
    skipped = census.skipped + unpredicted
    mae, coverage = total.absolute / total.rows, total.covered / (total.bounded or math.nan)
    return Score(total.rows, rmse, mae, 1 - ratio * ratio, skipped, tuple(map(printable, notes)), coverage)
