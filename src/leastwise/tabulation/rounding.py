"""How a table rounds its figures."""

import math

from leastwise.errors import LeastwiseError
from leastwise.output.side_by_side import Figure
from leastwise.support.checks import check_whole
from leastwise.support.frozen import frozen


@frozen
class Rounding:
    digits: int | None
    decimals: int | None

    def __post_init__(self) -> None:
        check_whole("number of digits", self.digits, 1)
        check_whole("number of decimals", self.decimals, 0)
        if None not in (self.digits, self.decimals) or max(self.digits or 0, self.decimals or 0) > 17:
            raise LeastwiseError("Round by either digits or decimals, to 17 at most.")

    def __call__(self, value: float, stars: str = "") -> Figure | str:
        if not math.isfinite(value):
            return ""
        if self.decimals is not None:
            return Figure(value, f"{value:z.{self.decimals}f}", stars)
        digits = self.digits or 4
        text = f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value:z#.{digits}g}"
        return Figure(value, text.rstrip(".").replace(".e", "e") if value else "0", stars)
