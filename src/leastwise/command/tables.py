"""The table for a paper that the command's options describe."""

from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import leastwise as lw

if TYPE_CHECKING:
    from leastwise.output.side_by_side import SideBySide
    from leastwise.result import Fit


def paper_table(
    given: Namespace, fits: "Iterable[Fit] | Mapping[Any, Fit]", titles: Sequence[str] | None = None
) -> "SideBySide":
    """`titles` head the columns unless the user gave others."""
    return lw.table(fits, titles=titles, stars=given.stars)
