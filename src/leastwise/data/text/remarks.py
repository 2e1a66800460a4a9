"""Rows that hold no observation: an empty row, a ruled line, the header again, or a note."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from leastwise.data.batch import Page
from leastwise.data.header import folded, is_number
from leastwise.data.places import Places
from leastwise.data.text.spelling import MISSING
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Integers, Mask

_RULE = re.compile(r"(?:[-=_:+*]{3,}|```\w*|\x1a+)")  # also a Markdown fence, and the ^Z that ends a DOS file
_PROSE = re.compile(r"[^\W\d].*[\s:：]|#\s")  # a single word may be a slip for a number
_SENTENCE = re.compile(r".*[:：]|(?:\S+\s+){3}|[#*©]|\([0-9]+ rows?")
_SLIP = re.compile(r"[\W_lIOo]*[0-9]")  # 1..5, <5, l2
EDGE_ROWS = 100
_MOST_WORDS = 2000  # rows of words that are looked at in a batch; so many are data


class Remarks:
    """Judges the rows of one part that have no number or date in any column that should have one."""

    def __init__(self, levels: Collection[str]) -> None:
        self.levels = levels  # that a fitted model knows
        self.has_data = False
        self.is_after_break = False  # the last row was empty or a note

    def find(
        self, page: Page, places: Places, rows: Integers, numeric: Sequence[pl.Series], valued: Mask
    ) -> dict[str, Integers]:
        """Which of `rows` are of each sort. `numeric` is the text of those columns; `valued` rows have numbers."""
        text = page.text_of(rows)
        strays = np.logical_or.reduce([np.zeros_like(valued), *(cells.is_not_null().to_numpy() for cells in numeric)])
        filled = np.sum([(column != "").to_numpy() for column in text], axis=0)
        found: dict[str, list[int]] = {"empty row": rows[filled == 0].tolist()}
        breaks = {*found["empty row"], *([-1] if self.is_after_break else [])}
        first, last = np.flatnonzero(valued)[[0, -1]] if valued.any() else (len(valued), -1)
        worded = np.flatnonzero((filled > 0) & (strays[rows] | (filled <= 3) | (rows > last)))
        for position in worded[-_MOST_WORDS:].tolist():
            row = int(rows[position])
            is_apart = bool(page.after_gap[row]) or row - 1 in breaks
            cells, is_trailing = text.row(position), page.final and row > last
            sort = self._sort(cells, page.header, bool(strays[row]), is_apart, is_trailing)
            is_leading = not self.has_data and row < min(first, EDGE_ROWS) and (last >= 0 or not page.final)
            is_closing = is_trailing and row >= len(valued) - EDGE_ROWS and (last >= 0 or self.has_data)
            if not sort and strays[row] and (is_leading or is_closing):
                words = [word for column in numeric if (word := column[row])]
                if _is_remark(words, cells, page.text_of(np.flatnonzero(valued)[:EDGE_ROWS]), is_leading):
                    sort = "second row of headings" if is_leading else "note"
            if sort:
                found.setdefault(sort, []).append(row)
                breaks.update([row] if sort == "note" or (is_apart and sort == "ruled line") else [])
            is_header = sort == "repeated header" or (strays[row] and not sort and _is_header(cells))
            is_titled = position > 0 and rows[position - 1] == row - 1 and filled[position - 1] == 1 < len(cells)
            if is_header and (is_apart or is_titled) and (self.has_data or row > first):
                raise second_table(places.name(row), int(places.numbers[row - 1]) if is_titled else None)
        self.has_data |= bool(valued.any())
        self.is_after_break = len(valued) - 1 in breaks
        return {sort: np.array(rows, int) for sort, rows in found.items()}

    def _sort(self, cells: Sequence[str], header: Sequence[str], is_stray: bool, is_apart: bool, is_last: bool) -> str:
        words = [cell for cell in cells if cell]
        if all(folded(cell).strip('"') == folded(name) for cell, name in zip(cells, header, strict=True)):
            return "repeated header"
        if all(map(_RULE.fullmatch, words)) and (len(words) == 1 or len(words) >= sum(map(bool, header))):
            return "ruled line"
        if any(word in self.levels for word in words) or any(map(is_number, words[:1])) or len(header) < 2:
            return ""
        if is_last and _SENTENCE.match(words[0]) and (is_apart or len(words) == 1):
            return "note"
        if len(words) > 1 or not (is_stray or is_apart):
            return ""
        # "not recorded" in place of a number is a value, whatever the rest of its row holds.
        is_heading = _PROSE.match(words[0]) and not words[0][0].islower() and (len(cells) > 2 or is_last)
        return "note" if is_heading or (is_apart and (is_stray or _PROSE.match(words[0]))) else ""


def second_table(place: str, title: int | None = None) -> LeastwiseError:
    """`place` is that of the table's names, such as "line 11 of a.csv", and `title` is a line above them."""
    header = place.split()[1]
    between = f"{title}-{header}" if title else header
    return LeastwiseError(
        f"A second table seems to start on {place}. Pass --skip {title or header}- to read only the first, or "
        f"--skip {between} if they are one table (skip= in Python)."
    )


def _is_header(cells: Sequence[str]) -> bool:
    return sum(map(bool, cells)) > 1 and not any(re.search("^[^A-Za-z]*[0-9]", cell) for cell in cells)


def _is_remark(words: Sequence[str], cells: Sequence[str], data: pl.DataFrame, is_leading: bool) -> bool:
    """For a row above or below the `data`, with `words` in place of numbers."""
    if any(_SLIP.match(word) and not re.search(r"[^\W\d]{3}", word) for word in words):
        return False
    if len(words) > 1:
        return True
    # One word is a value if the rest of its row is like an observation's.
    rest = [(cell, column) for cell, column in zip(cells, data, strict=True) if cell and cell != words[0]]
    if any(is_number(cell) or cell in MISSING or cell in column for cell, column in rest):
        return False
    if is_leading:
        return len(cells) > 1 or not words[0].isalpha()
    return " " in words[0] and not words[0][0].islower()
