"""The columns of a dict or a frame as they are, if they have the model's very names and hold plain numbers or words."""

import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from leastwise.arithmetic.expansion import LARGEST_WHOLE
from leastwise.support.arrays import Array, is_pandas

Cells = Array | list[str]

_FLOATS = {float, np.float64}
_NUMBERS = {*_FLOATS, int}
_IN_A_DICT = {*_NUMBERS, str, bool, type(None), list, np.ndarray}
_NUMBER_TYPES = ("Float", "Int", "UInt")  # as their names start, in pandas and polars alike
_WORD_TYPES = ("String", "Object", "Categorical", "Enum")
_FEW_ROWS = 10_000  # a frame's words are not worth making into a list beyond this


def is_frame(data: Any) -> bool:
    """Of pandas or polars, neither of which this loads."""
    return is_pandas(data, "DataFrame") or isinstance(data, getattr(sys.modules.get("polars"), "DataFrame", ()))


def dict_columns(data: dict[Any, Any], names: Sequence[str]) -> list[Cells] | None:
    if not set(map(type, data.values())) <= _IN_A_DICT or not data.keys() >= set(names):
        return None
    columns = [cells for name in names if (cells := _plain(data[name])) is not None]
    return columns if len(columns) == len(names) and len(set(map(len, columns))) == 1 else None


def _plain(cells: Any) -> Cells | None:
    if type(cells) is np.ndarray:
        return cells if cells.ndim == 1 and cells.dtype.kind in "iuf" else None
    listed = cells if type(cells) is list else [cells]
    types = set(map(type, listed))
    if types == {str}:
        return listed
    is_exact = types <= _FLOATS or (types <= _NUMBERS and max(map(abs, listed)) < LARGEST_WHOLE)
    return np.array(listed, float) if is_exact else None


def frame_columns(frame: Any, names: Sequence[str]) -> tuple[Callable[[slice], list[Cells]], list[slice]] | None:
    """A way to get the columns in a stretch of rows, and the stretches in which that is cheap."""
    # Imported here so that work on arrays never loads polars.
    from leastwise.data.frames import ColumnsPart
    from leastwise.data.in_place import NumberColumn, stretch_edges
    from leastwise.data.source import source

    (part,) = source(frame).parts
    assert isinstance(part, ColumnsPart)
    positions = {name: k for k, name in enumerate(part.names)}
    if not len(frame) or len(positions) < len(part.names) or not positions.keys() >= set(names):
        return None
    given = [part.column(positions[name]) for name in names]
    if len(frame) == 1:  # a list is quicker to make than a view
        cells = [each for series in given if (each := _listed(series)) is not None]
        return (lambda _: cells, [slice(0, 1)]) if len(cells) == len(names) else None
    columns: list[NumberColumn | list[str]] = []
    for series in given:
        if (numbers := NumberColumn.of(series)) is not None and not _has_rounded_integers(numbers.cells):
            columns.append(numbers)
        elif len(series) <= _FEW_ROWS and isinstance(words := _listed(series), list):
            columns.append(words)
        else:
            return None

    def columns_in(rows: slice) -> list[Cells]:
        return [each[rows] if isinstance(each, list) else each.stretch(rows.start, rows.stop) for each in columns]

    edges = {0, len(frame), *stretch_edges(each for each in columns if not isinstance(each, list))}
    return columns_in, [slice(*ends) for ends in pairwise(sorted(edges))]


def _listed(series: Any) -> Cells | None:
    """Other types, such as a date after the year 9999, may have no Python value."""
    if (kind := type(series.dtype).__name__).startswith(_NUMBER_TYPES):
        return _plain(series.to_list())
    words = _plain(series.to_list()) if kind.startswith(_WORD_TYPES) else None
    return words if isinstance(words, list) else None


def _has_rounded_integers(cells: Any) -> bool:
    """polars gives integers with a gap as doubles."""
    if isinstance(cells, np.ndarray) or not cells.dtype.is_integer() or not 0 < cells.null_count() < len(cells):
        return False
    return bool(max(cells.max(), -cells.min()) >= LARGEST_WHOLE)
