"""Prediction error on new data."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.prediction.predictor import Predictor


@dataclass(frozen=True)
class Score:
    """Over the `n` rows that have both a response and a prediction, unweighted. R² is about their own mean."""

    n: int
    rmse: float
    mae: float
    r2: float


class _Errors(NamedTuple):
    """Norms are kept in place of sums of squares, which could overflow."""

    rows: int
    error_norm: float
    absolute: float
    mean: float
    spread_norm: float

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
        )


def _errors(predict: Predictor, block: Block) -> _Errors:
    errors = block.response - predict(block)[0, block.origin.kept]
    observed, errors = block.response[~np.isnan(errors)], errors[~np.isnan(errors)]
    if not len(errors):
        return _Errors(0, 0.0, 0.0, 0.0, 0.0)
    mean = float(observed[0] + (observed - observed[0]).mean())
    return _Errors(
        len(errors),
        float(np.hypot.reduce(errors, initial=0)),
        float(np.abs(errors).sum()),
        mean,
        float(np.hypot.reduce(observed - mean, initial=0)),
    )


def score(estimate: Estimate, rows: Rows) -> Score:
    total = rows.fold(partial(_errors, Predictor(estimate)), _Errors.merge, True)
    if not total or not total.rows:
        raise LeastwiseError("No rows have both the response and every predictor, so there is nothing to score.")
    ratio = total.error_norm / (total.spread_norm or math.nan)
    return Score(total.rows, total.error_norm / math.sqrt(total.rows), total.absolute / total.rows, 1 - ratio * ratio)
