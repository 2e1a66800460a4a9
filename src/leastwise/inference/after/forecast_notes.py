"""What a forecast assumes, and when it is not to be trusted."""

from collections.abc import Iterator

from leastwise.design.design import Design, Variable
from leastwise.design.formula.expressions import SEASONS, calls_in, spelt
from leastwise.design.time.axis import next_times, time_column, time_variable
from leastwise.design.time.cadence import SECONDS
from leastwise.estimators.estimate import Estimate
from leastwise.inference.after.own_lags import has_own_lags
from leastwise.inference.forecasting.state import why_no_state
from leastwise.support.wording import Caution, printable

_CYCLES = {"month": 363, "quarter": 363, "weekday": 7, "hour": 0.97}  # in days, less what a calendar may take off
_STEPS_AVERAGED = 20


def independence_note(estimate: Estimate) -> str:
    """Why a forecast does not model the noise through time."""
    design, variable = estimate.design, time_variable(estimate.design)
    if has_own_lags(design):
        note = "A forecast feeds each step to the lags of the next, and takes the noise they leave to be independent."
        if design.spec.noise in ("ar1", "serial"):
            return Caution(f"{note} To forecast with serial noise, drop the lags of the response.")
        return note
    if not variable or variable.repeats is not None:
        reason = why_no_state(estimate)
    else:
        reason = "an earlier release saved this model, which forecasts as it did. Fit it again to model the noise"
    return f"A forecast takes the fitted pattern to continue and the noise to be independent, because {reason}."


def series_notes(estimate: Estimate) -> Iterator[str]:
    design, variable = estimate.design, time_variable(estimate.design)
    if not (variable and variable.step) or variable.low is None or variable.high is None:
        return
    if variable.utc_offset and not variable.zone:
        yield "The times name no zone, so steps keep their last offset from UTC. Future rows can give other offsets."
    ahead = next_times(variable, _STEPS_AVERAGED)
    periods = (variable.high - variable.low) / (ahead[-1] - variable.high) * _STEPS_AVERAGED + 1
    if variable.repeats or estimate.n > 1.5 * periods:  # a group knows only how many rows it has
        yield Caution(
            f"Several rows have the same {printable(time_column(design))}, so the forecast is for one row, not for "
            "their total. Add up each time's rows first, or forecast each series with --by."
        )
    for season in _rare_seasons(design, variable, ahead[0] - variable.low):
        yield Caution(
            f"The fit saw the cycle of {printable(season)} fewer than twice, so it cannot tell that season from a "
            "trend or from noise, and the forecast may be far off. Drop the term, or fit a longer series."
        )


def _rare_seasons(design: Design, variable: Variable, span: float) -> list[str]:
    days = span * SECONDS.get(variable.kind, 0) / 86_400
    calls = (call for factor in design.formula.factors for call in calls_in(factor.expression, SEASONS))
    of_time = (call for call in calls if spelt(call.argument) == time_column(design))
    return list(dict.fromkeys(spelt(call) for call in of_time if days < 2 * _CYCLES[call.function]))
