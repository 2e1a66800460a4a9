"""The attributes of a fit with staggered adoption."""

from typing import Any

from leastwise.inference.result import Result
from leastwise.result.reported import Key


class EventKeys(Result):
    events = Key[list[dict[str, Any]]]("With sunab(), the effect in each `period` since the start, and its test.")
    att = Key[dict[str, Any]]("With sunab(), the mean effect over the treated rows, and its test.")
    pretrend = Key[dict[str, Any]]("With sunab(), the F test that every effect before the start is zero.")
