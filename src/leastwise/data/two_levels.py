"""The header that pandas writes for two levels of columns: a row for each level, and then the index's name."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from leastwise.data.header import folded, is_number
from leastwise.data.text.spelling import MISSING

Row = tuple[int, list[str]]  # its last line, from 1, and its cells


def with_levels_joined(rows: list[Row], names: Sequence[str], has_merged_cells: bool = False) -> list[Row]:
    """The rows, with one row of names in place of such a header, unless `names` show that it is none."""
    for k in range(len(rows) - 3):
        upper, lower, index_row, first_data = (cells for _, cells in rows[k : k + 4])
        index = list(takewhile(bool, index_row))
        width = len(index)
        if not 0 < width < len(index_row) == len(upper) == len(lower) or any(index_row[width:]):
            continue
        if any(upper[:width]) and not any(lower[:width]):  # a row of units, and then a heading
            continue
        outer, inner = upper[width:], lower[width:]
        if has_merged_cells:
            for column in range(1, len(outer)):
                outer[column] = outer[column] or outer[column - 1]
        if any(map(is_number, index)) or not _are_levels(outer, inner, first_data[width:]):
            continue
        joined = [f"{first}_{second}" for first, second in zip(outer, inner, strict=True)]
        headers = [index + level for level in (outer, inner, joined) if len(set(level)) == len(level)]
        fitting = [header for header in headers if _holds_once(header, names)]
        if headers and (fitting or not (_holds_once(upper, names) or _holds_once(lower, names))):
            return [*rows[:k], (rows[k + 2][0], (fitting or headers)[0]), *rows[k + 3 :]]
    return rows


def _are_levels(outer: list[str], inner: list[str], values: list[str]) -> bool:
    """The second level is words above numbers or, as in a pivot table, the same values under each outer name."""
    if not all(outer) or not all(inner) or all(map(is_number, outer)) or all(cell in MISSING for cell in inner):
        return False
    if not any(map(is_number, inner)):
        return all(is_number(cell) for cell in values if cell)
    return len(set(outer)) * len(set(inner)) == len(outer) > len(set(outer))


def _holds_once(header: list[str], names: Sequence[str]) -> bool:
    counts = Counter(map(folded, header))
    return all(counts[folded(name)] == 1 for name in names)
