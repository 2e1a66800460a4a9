"""How a delimited text is laid out, from its first lines: the separator, the header, and what # means."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import mode

from leastwise.data.batch import Dialect
from leastwise.data.header import holds, is_number, missing_header
from leastwise.data.options import ReadOptions, given_names
from leastwise.data.skipping import SkippedLines
from leastwise.data.text.splitter import BLANKS, split
from leastwise.data.two_levels import Row, with_levels_joined
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.frozen import frozen
from leastwise.support.wording import counted, printable

_SEPARATORS = ",;\t|" + BLANKS
_COMMENT = r"#(?!N/A|(?:DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC|ERROR)!|NAME\?)"  # not a spreadsheet's error
_DECIMAL_COMMA = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]{3})*,(?:[0-9]{1,2}|[0-9]{4,})|0,[0-9]{3})")


@frozen
class Layout:
    dialect: Dialect
    header: list[str]
    width: int  # fields in a row, which may end in separators that the header lacks
    lines_above: int  # the header and its titles
    comment: str | None  # the pattern that starts a comment line
    has_comments: bool  # so a row that starts with # has been commented out
    fault: str = ""  # why the header does not fit the rows


def layout_of(head: bytes, names: Sequence[str], options: ReadOptions, origin: str, skipped: SkippedLines) -> Layout:
    """The reading whose header holds `names` and fits the rows below it."""
    marks = {",", *(mark for mark in _SEPARATORS if mark.encode() in head), *([BLANKS] if b"\t" in head else [])}
    readings = {mark: _rows(head, mark) for mark in _SEPARATORS if mark in marks}
    if given := given_names(options):
        return _headless(readings, given, options, origin)
    readings = {mark: with_levels_joined(rows, names) for mark, rows in readings.items()}
    ranked = [
        ((bool(layout.fault), len(layout.header) == 1, mark == BLANKS, rank, -len(layout.header)), layout)
        for mark, rows in readings.items()
        for rank, layout in _layouts(rows, mark, names, options)
    ]
    if not ranked:
        rows = [cells for mark, rows in readings.items() if mark != BLANKS or len(readings) < 3 for _, cells in rows]
        raise missing_header(rows, names, origin)
    layout = min(ranked, key=lambda entry: entry[0])[1]
    if layout.fault:
        line = skipped.in_file(layout.lines_above)
        raise LeastwiseError(
            f"The header on line {line} of {printable(origin)} has {layout.fault}, so the columns cannot be matched. "
            "Give each field one name, with quotes around a name that holds the separator; or name the columns with "
            f"--names A,B,... and leave the header out with {skipped.option([(1, line)])}."
        )
    return layout


def _rows(head: bytes, separator: str) -> list[Row]:
    records = split(head, separator, None, True)
    fields = records.fields.tolist()
    cells = records.cells(max([1, *fields])).fill_null("").iter_rows()
    ends = records.last_lines.tolist()
    return [(end + 1, list(row[:count])) for end, row, count in zip(ends, cells, fields, strict=True) if count]


def _is_commented(cells: list[str]) -> bool:
    return bool(re.match(_COMMENT, cells[0].lstrip()))


def _are_numbered(rows: list[list[str]]) -> bool:
    return [cells[0] for cells in rows] in (["0", "1", "2"], ["1", "2", "3"])


def _layouts(
    rows: list[Row], separator: str, names: Sequence[str], options: ReadOptions
) -> Iterator[tuple[tuple[bool, int], Layout]]:
    """One for each row that could be the header, down to the first row of numbers after such a row."""
    seen, remarks = False, 0
    for position, (line, cells) in enumerate(rows):
        commented = _is_commented(cells)
        remarks += commented
        if position - remarks >= limits.HEADER_ROWS or (seen and not commented and any(map(is_number, cells))):
            return
        headers = [cells]
        if commented:  # as numpy.savetxt writes it; or else # is a column, or starts a name such as "# of rooms"
            first = cells[0].strip().lstrip("#").strip()
            if separator == BLANKS and not _are_numbered([cells for _, cells in rows[position + 1 : position + 4]]):
                headers = []
            if first or separator == BLANKS:
                headers.insert(" " in first, [first, *cells[1:]] if first else cells[1:])
        for header in headers:
            if holds(header, names):
                seen = True
                above = (commented and header is not cells) or remarks > commented
                layout = _fitted(header, line, [cells for _, cells in rows[position + 1 :]], separator, above, options)
                # A comment is the header only where no plain row is, and then the last one wins.
                yield (commented and (header is not cells or len(header) < 2), -line if commented else line), layout


def _fitted(
    header: list[str], line: int, below: list[list[str]], separator: str, comments_above: bool, options: ReadOptions
) -> Layout:
    below = [cells for cells in below if any(map(str.strip, cells))]
    plain = [cells for cells in below if not _is_commented(cells)]
    hashed = [cells for cells in below if _is_commented(cells) and len(cells) == len(header)]
    full = [cells for cells in plain if len(cells) >= len(header)]
    is_data = bool(hashed) and not full and not any(re.match(r"#+(\s|$)", cells[0]) for cells in hashed)
    choice = options.get("comments")
    is_data = is_data if choice is None else choice == "data"
    rows = below if is_data else plain
    is_numbered = bool(full) and all(is_number(cells[0]) for cells in full[:20])
    shows_comma = any(_DECIMAL_COMMA.fullmatch(cell.strip()) for cells in rows[:100] for cell in cells[:100])
    layout = Layout(
        Dialect(separator, shows_comma),
        header,
        len(header),
        line,
        None if is_data else _COMMENT,
        comments_above or is_numbered or choice == "skip",
    )
    counts = [len(cells) for cells in rows]
    if not counts:
        return layout
    may_be_from_r = separator in " \t" or all(re.fullmatch(r"[A-Za-z.][\w.]*", name) for name in header)
    has_extra_field = set(counts) == {len(header) + 1} and any(cells[-1] for cells in rows)
    if may_be_from_r and has_extra_field and _are_row_names(rows, separator):
        return replace(layout, header=["", *header], width=len(header) + 1)
    named = max(k for k, name in enumerate(header, 1) if name.strip())
    usual = mode(counts) if separator == BLANKS else max(counts)
    if usual < named or (separator == BLANKS and usual > named):
        return replace(layout, fault=f"{counted(named, 'name')}, but the rows have {usual} fields")
    return layout if any(map(str.strip, rows[0][len(header) :])) else replace(layout, width=max(len(header), counts[0]))


def _are_row_names(rows: list[list[str]], separator: str) -> bool:
    """R's write.table gives them no name. With commas, a field too many could as well be a decimal comma."""
    firsts = [cells[0] for cells in rows]
    if len(set(firsts)) < max(len(rows), 2) or (separator == "," and all(cells[-1].isdecimal() for cells in rows)):
        return False
    return all(first.isdecimal() for first in firsts) or all(first[:1].isalpha() for first in firsts)


def _headless(readings: dict[str, list[Row]], names: list[str], options: ReadOptions, origin: str) -> Layout:
    def fitting(mark: str) -> int:
        return sum(
            len(cells) - (len(cells) > len(names) and not cells[-1]) == len(names) for _, cells in readings[mark]
        )

    separator = max(readings, key=fitting)
    rows = [cells for _, cells in readings[separator]]
    if rows and not fitting(separator):
        raise LeastwiseError(
            f"--names (names= in Python) gives {counted(len(names), 'name')}, but no row of {printable(origin)} has "
            "that many fields. Name every column."
        )
    layout = _fitted(names, 0, rows, separator, any(map(_is_commented, rows[:1])), options)
    return replace(layout, header=names, width=len(names) if len(layout.header) > len(names) else layout.width)
