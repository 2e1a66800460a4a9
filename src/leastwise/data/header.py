"""Matches a formula's names to a table's columns, and finds the row that holds them."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

from leastwise.errors import LeastwiseError
from leastwise.support.wording import listed, printable, quoted, suggestion

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))  # they come along with pasted text


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).casefold().split())


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[+-]?[.,]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)?\s*", cell))


class EmptyPart(LeastwiseError):
    """A file with no header and no rows. Among other parts it is passed over."""


def locate(names: Sequence[str], header: Sequence[str], origin: str) -> list[int]:
    """Each name's position: by exact match, else trimmed, else case-folded too."""
    exact = {cell: position for position, cell in enumerate(header)}
    if len(exact) == len(header) and all(name in exact for name in names):
        return [exact[name] for name in names]
    spellings: tuple[Callable[[str], str], ...] = (str, str.strip, folded)
    indexes = [defaultdict[str, list[int]](list) for _ in spellings]
    for position, cell in enumerate(header):
        for spell, index in zip(spellings, indexes, strict=True):
            index[spell(cell)].append(position)
    where = printable(origin) or "The data"
    positions = []
    for name in names:
        matches = next(filter(None, (index[spell(name)] for spell, index in zip(spellings, indexes, strict=True))), [])
        if not matches:
            advice = suggestion(name, filter(None, map(str.strip, header)), "columns")
            raise LeastwiseError(f"{where} has no column {quoted(name)}. {advice}")
        if len(matches) > 1:
            numbers = listed([str(position + 1) for position in matches])
            raise LeastwiseError(f"{where} has more than one column {quoted(name)} (columns {numbers}). Rename one.")
        positions.append(matches[0])
    return positions


def holds(row: Sequence[str], names: Sequence[str]) -> bool:
    cells = {folded(cell) for cell in row} - {""}
    return bool(cells) and all(folded(name) in cells for name in names)


def header_position(rows: Sequence[Sequence[str]], names: Sequence[str]) -> int | None:
    """The first row that holds the names. A lone cell is a title if a wider row holds them too."""
    holding = [position for position, row in enumerate(rows) if holds(row, names)]
    wide = (position for position in holding if sum(bool(cell.strip()) for cell in rows[position]) > 1)
    return next(wide, holding[0] if holding else None)


def missing_header(rows: Sequence[Sequence[str]], names: Sequence[str], origin: str) -> LeastwiseError:
    """The error for a table whose header was not found, worded for the row most like one."""
    wanted = [folded(name) for name in names]

    def likeness(row: Sequence[str]) -> tuple[int, int, int]:
        cells = {folded(cell)[:100] for cell in row[:2000]} - {""}
        words = [cell for cell in cells if any(c.isalpha() for c in cell)]
        near = sum(bool(difflib.get_close_matches(name[:100], words[:100], n=1)) for name in wanted[:3])
        return len(cells.intersection(wanted)), near, len(words) + bool(cells)

    if not any(cell.strip() for row in rows for cell in row):
        return EmptyPart(f"{printable(origin)} is empty: it has no header and no rows. Check how it was made.")
    likeliest = max(rows, key=likeness)
    remedy = "If it has no header, name its columns with --names A,B,... (names= in Python)."
    try:
        locate(names, likeliest, origin)
    except LeastwiseError as error:
        is_data = any(re.search(r"(?:^|[\s,;|])[+-]?[0-9.]+(?:$|[\s,;|])", cell) for cell in likeliest)
        return LeastwiseError(f"{error} {remedy}") if is_data else error
    return LeastwiseError(f"{printable(origin)} has no row of column names. {remedy}")


def unique_names(header: Sequence[str]) -> list[str]:
    """Names that a frame can carry: blanks and repeats get a number."""
    taken = set(header)
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = cell
        if not cell or cell in names:
            name = f"{cell or 'column'}_{position}"
            while name in taken:
                name += "_"
            taken.add(name)
        names[name] = None
    return list(names)
