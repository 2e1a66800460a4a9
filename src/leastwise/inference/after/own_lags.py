"""Forecasts through a model's lags. Each step's forecast stands in for the value that later steps lag."""

import numpy as np

from leastwise.design.design import Design
from leastwise.design.formula.expressions import Lag, lags_in
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.after.horizon import Horizon, lags_of, response_column
from leastwise.prediction.back import BackTransform
from leastwise.prediction.grid import Settings, evaluator, grid, weights_at
from leastwise.prediction.predictor import Interval, Predictor
from leastwise.support import limits
from leastwise.support.arrays import Floats
from leastwise.support.wording import quoted

_NUDGE = 1e-5  # of a value's size, for a derivative by central differences
_NEWTON_STEPS = 30


def has_own_lags(design: Design) -> bool:
    return any(lag.column == response_column(design) for lag in lags_of(design).values())


def with_other_lags(design: Design, horizon: Horizon) -> Settings:
    """The settings, and the lags of every column but the response's."""
    if not (lags := lags_of(design)):
        return horizon.settings
    if horizon.steps is None or (horizon.steps != np.arange(1, len(horizon.steps) + 1)).any():
        raise LeastwiseError(
            "A forecast through lags needs a regular step, and a row for each step after the fitted rows, in order. "
            "Give those rows."
        )
    settings, count = dict(horizon.settings), len(horizon.steps)
    for name, lag in lags.items():
        if lag.column != response_column(design):
            coming = np.asarray(settings.get(lag.column, np.nan), float)
            past = _recent(design, lag) if lag.steps > 0 else np.empty(0)
            beyond = np.full(max(-lag.steps, 0), np.nan if coming.ndim else coming)
            path = np.concatenate([past, np.broadcast_to(coming, count), beyond])
            settings[name] = path[len(past) - lag.steps :][:count]
    return settings


def _recent(design: Design, lag: Lag) -> Floats:
    if lag.steps < 0:
        raise LeastwiseError(f"A later value of {quoted(lag.column)} cannot help to forecast it. Drop its lead().")
    variable = (design.others | design.variables).get(lag.column)
    if not (variable and variable.recent):
        raise LeastwiseError(
            f"This fit does not have the last values of {quoted(lag.column)}, which its lags need. Fit one series, "
            "choosing it with --where if there are several; a model saved by 0.2 must be fitted again."
        )
    return np.array(variable.recent)


def through_own_lags(estimate: Estimate, settings: Settings, count: int, level: float) -> Floats:
    """Estimates and the ends of their intervals, which count the errors of earlier steps and of the coefficients."""
    if count > limits.LAGGED_FORECAST:
        raise LeastwiseError(f"Through lags, the limit is {limits.LAGGED_FORECAST:,} steps ahead. Ask for fewer.")
    design, predict = estimate.design, Predictor(estimate, Interval("prediction", level))
    with np.errstate(all="ignore"):
        means, impulses, settings = _recursion(estimate, settings, count)
        margins = np.full(count, np.nan)
        if predict.whiten and len(block := grid(estimate, settings).block(design, weights_at(design, settings))):
            kept = block.origin.kept
            impulses = np.nan_to_num(impulses[kept][:, kept])
            coordinates = np.hstack([predict.whiten(chunk) for chunk in design.chunks(block)])
            usual = np.full(len(block), np.nan if design.spec.weights else 1.0)
            noise = impulses**2 @ (estimate.scaled_variance / (usual if block.weights is None else block.weights))
            spread = np.sqrt(noise + estimate.variances(coordinates @ impulses.T))
            margins[kept] = predict.critical * np.ldexp(spread, estimate.squares.power)
    return np.array([means, means - margins, means + margins])


def _recursion(estimate: Estimate, settings: Settings, count: int) -> tuple[Floats, Floats, Settings]:
    """The means; how far each moves with each step's own error; and the settings with the lags filled in."""
    design, predict = estimate.design, Predictor(estimate)
    column, response = response_column(design) or "", design.formula.response.expression
    lags = {name: lag for name, lag in (lags_of(design) | lags_in(response)).items() if lag.column == column}
    past = [_recent(design, lag) for lag in lags.values()][-1]
    ages, start = np.array([lag.steps for lag in lags.values()]), len(past)
    path, moves = np.append(past, np.full(count, np.nan)), np.zeros((start + count, count))
    means, impulses = np.full(count, np.nan), np.eye(count)
    for step in range(count):
        now = {name: np.broadcast_to(values, count)[step : step + 1] for name, values in settings.items()}
        earlier = start + step - ages
        nudged, widths = _nudged(path[earlier])
        values = predict(grid(estimate, now | dict(zip(lags, nudged, strict=True))).block(design))[0]
        means[step] = values[0]
        impulses[step] += _slopes(values, widths) @ moves[earlier]
        known = dict(zip(lags, path[earlier], strict=True))
        path[start + step] = _solved(design, known, means[step], path[start + step - 1])
        nudged, widths = _nudged(path[[start + step, *earlier]])
        own, *others = _slopes(_response(design, dict(zip([column, *lags], nudged, strict=True))), widths)
        moves[start + step] = (impulses[step] - np.array(others) @ moves[earlier]) / own
    return means, impulses, {**settings, **{name: path[start - lag.steps :][:count] for name, lag in lags.items()}}


def _nudged(values: Floats) -> tuple[Floats, Floats]:
    """Columns of the values as they are, then with each one raised, then lowered; and the widths of the nudges."""
    sizes = _NUDGE * np.where(values, np.abs(values), 1)
    return values[:, None] + np.hstack([np.zeros((len(values), 1)), np.diag(sizes), -np.diag(sizes)]), 2 * sizes


def _slopes(results: Floats, widths: Floats) -> Floats:
    raised, lowered = np.split(results[1:], 2)
    return (raised - lowered) / widths


def _response(design: Design, settings: Settings) -> Floats:
    return evaluator(design, settings).value(design.formula.response.expression).parts[0]


def _solved(design: Design, lagged: Settings, target: float, guess: float) -> float:
    """The column's value at which the response is `target`. A response such as diff(log(y)) takes Newton's method."""
    column = response_column(design) or ""
    if design.response == column:
        return target
    if back := BackTransform.of(design.spec):
        return float(back(np.array([[target]]))[0, 0])
    for _ in range(_NEWTON_STEPS):
        nudged, widths = _nudged(np.array([guess]))
        values = _response(design, {**lagged, column: nudged[0]})
        guess -= (change := (values[0] - target) / _slopes(values, widths)[0])
        if abs(change) <= 1e-12 * abs(guess):
            return guess
    return np.nan
