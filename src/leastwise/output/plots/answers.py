"""The picture of a question's answers."""

from collections.abc import Sequence

from leastwise.design.time.axis import time_variable
from leastwise.inference.after.answer import Answer
from leastwise.inference.result import Result
from leastwise.output.plots.figures import forecast_panel
from leastwise.output.plots.sample import Sample
from leastwise.output.plots.style import Panel
from leastwise.prediction.grid import Settings


def answer_panels(fit: Result, sample: Sample, answers: Sequence[Answer], hold: Settings) -> list[Panel]:
    """Empty where a picture adds nothing. `hold` is as the question had it; the intervals are at the fit's level."""
    forecasts = [answer for answer in answers if answer.key == "forecast" and time_variable(fit.estimate.design)]
    return [forecast_panel(fit, sample, (), answer.columns) for answer in forecasts]
