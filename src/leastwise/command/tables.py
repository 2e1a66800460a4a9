"""The table for a paper that the command's options describe."""

from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from os.path import exists, isdir, isfile
from typing import TYPE_CHECKING, Any

import leastwise as lw
from leastwise.data.options import ReadOptions

if TYPE_CHECKING:
    from leastwise.output.side_by_side import SideBySide
    from leastwise.result import Fit


def paper_table(
    given: Namespace, fits: "Iterable[Fit] | Mapping[Any, Fit]", titles: Sequence[str] | None = None
) -> "SideBySide":
    """`titles` head the columns unless the user gave others."""

    def label(text: str) -> str:
        return lw.Latex(text) if given.latex_labels else text

    return lw.table(
        fits,
        titles=list(map(label, given.titles)) if given.titles else titles,
        headings=given.headings and list(map(label, given.headings)),
        keep=given.keep,
        drop=given.drop or (),
        rename={name: label(text) for name, text in given.label or ()},
        decimals=given.round,
        stars=given.stars,
        intervals=given.intervals,
        statistics=given.statistics,
        rows={label(name): list(map(label, cells)) for name, cells in given.row or ()},
        notes=list(map(label, given.note or ())),
        data=_data_again(given) if "mean" in (given.statistics or ()) else None,
    )


def _data_again(given: Namespace) -> Any:
    """None for a stream, which the fit has used up. Opening a named pipe again would wait for ever."""
    if given.data == "-" or (exists(given.data) and not (isfile(given.data) or isdir(given.data))):
        return None
    options = {name: getattr(given, name) for name in ReadOptions.__annotations__ if name in given}
    return lw.source(given.data, **options)
