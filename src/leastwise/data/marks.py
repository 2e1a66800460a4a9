"""What sets a summary row apart in words: a label such as Total, or no name where the other rows have one."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from leastwise.data.batch import Batch, Part, Selection
from leastwise.data.frames import ColumnsPart
from leastwise.data.header import is_number, unique_names
from leastwise.data.series import slice_of
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Integers

_SUM = (
    "total[est]?|totaal|summ?[ae]?|soma|gesamt(?:summe)?|insgesamt|zusammen|ensemble|yhteensä|i alt|razem|ogółem|celkem"
    "|spolu|összesen|ukupno|toplam|jumlah|σύνολο|итого|всего|всього|разом|[合总總小][计計]|합계|รวม|المجموع"
)
_MEAN = (
    r"averages?|avg\.?|mean|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|gemiddelde|medelvärde|gennemsnit"
    "|keskiarvo|średnia|průměr|átlag|ortalama|среднее|平均值?|평균"
)
_OTHER = r"median|min|max|minimum|maximum|std?\.? ?dev\.?|std|sd|standard deviation|variance|count"
_WORDS = {"sum": f"{_SUM}|all|overall|world", "mean": f"{_MEAN}|all|overall", "other": _OTHER}
_LABEL = rf"(?i)^[\s*]*(?:grand\s+|sub[- ]?)?(?:{'|'.join(_WORDS.values())})[\s*]*[:：]?$"
_LOOSE_LABEL = rf"{_LABEL}|(?:^|\s)(?:sub-?)?(?:{_SUM}|{_MEAN})(?:$|[\s:：])"  # East total
_NEAR_ROWS = 1000  # are read together
_NAME_COLUMNS = 3  # a row's name is in one of the first


class Mark(NamedTuple):
    column: str
    label: str  # empty if the name is missing

    @property
    def is_exact(self) -> bool:
        return bool(re.match(_LABEL, self.label))

    @property
    def sorts(self) -> list[str]:
        """The statistics that the label names."""
        return [sort for sort, words in _WORDS.items() if re.search(rf"(?i)(?:\b|sub)(?:{words})(?!\w)", self.label)]


def pattern(name: str) -> str:
    """What Std4 and Std5, or Tube A and Tube B, have in common."""
    return re.sub(r"[0-9][0-9.,]*|\b[a-z]\b", "0", name.casefold())


def marks_in(text: pl.DataFrame, rows: Integers, numeric: Collection[str]) -> dict[int, Mark]:
    """The marks of `rows`, whose cells are `text`. A gap in a `numeric` column is no mark."""
    found: dict[int, Mark] = {}
    for column in text.get_columns()[:_NAME_COLUMNS]:
        blank = (column == "").arg_true()
        if column.name not in numeric and 0 < len(blank) <= 0.45 * len(column):
            found |= {int(rows[k]): Mark(column.name, "") for k in blank}
    if text.width:
        cells = pl.concat(text.get_columns())
        for k in cells.str.contains(_LOOSE_LABEL).arg_true().reverse():
            found[int(rows[k % len(rows)])] = Mark(text.columns[k // len(rows)], cells[k])
    return found


def naming(text: pl.DataFrame, row: int) -> Literal["none", "alike", "own"]:
    """How one of some neighbouring rows is named."""
    columns = [column.to_list() for column in text.get_columns()[:_NAME_COLUMNS]]
    names = [[pattern(cell) for cell in cells] for cells in columns if cells[row] and not is_number(cells[row])]
    if not names:
        return "none"
    return "alike" if all(patterns.count(patterns[row]) > 1 for patterns in names) else "own"


class Words:
    """The text of a part's batches. A frame's is read only when asked for, since it is mostly not in the model."""

    def __init__(self, part: Part) -> None:
        self.part, self.unread = part, self._frames(part)
        self.held: list[tuple[int, pl.DataFrame]] = []  # each with the number of its first row

    @staticmethod
    def _frames(part: Part) -> Iterator[tuple[int, pl.DataFrame]]:
        with suppress(LeastwiseError):  # a stream may have moved on
            for batch in part.batches(Selection((), whole_rows=True, survey=True)):
                if batch.whole is not None and len(batch.places):
                    yield int(batch.places.numbers[0]), _as_text(batch.whole.to_dict())

    def of(self, batch: Batch, rows: Integers) -> pl.DataFrame:
        """Batches must come in order. A space before each name keeps polars from taking ^x$ for a pattern."""
        if batch.page:
            text = batch.page.text_of(rows)
            return pl.DataFrame(
                {f" {name}": cells for name, cells in zip(unique_names(batch.page.header), text, strict=True)}
            )
        if isinstance(self.part, ColumnsPart):
            with suppress(LeastwiseError):  # a column that the model does not use may be unreadable
                runs = np.split(rows, np.flatnonzero(np.diff(rows) > _NEAR_ROWS) + 1)
                return pl.concat(
                    [self._run(self.part, batch.places.numbers[run] - 1) for run in runs], how="diagonal"
                ).fill_null("")
        first, last = batch.places.numbers[[0, -1]].tolist()
        end = self.held[-1][0] + self.held[-1][1].height if self.held else 0
        while end <= last and (following := next(self.unread, None)):
            self.held = [(start, text) for start, text in self.held if start + text.height > first] + [following]
            end = following[0] + following[1].height
        if end <= last:
            return _as_text(batch.cells)[rows]
        return pl.concat([text for _, text in self.held], how="diagonal").fill_null("")[rows + first - self.held[0][0]]

    @staticmethod
    def _run(part: ColumnsPart, rows: Integers) -> pl.DataFrame:
        """Of rows that are near each other, in order."""
        start, count = int(rows[0]), int(rows[-1] - rows[0]) + 1
        names = enumerate(unique_names(part.names))
        return _as_text({name: slice_of(name, part.column(k), start, count) for k, name in names})[rows - start]


def _as_text(columns: dict[str, pl.Series]) -> pl.DataFrame:
    """A table with no text gets one empty column, which keeps its height."""
    worded = {name: cells for name, cells in columns.items() if cells.dtype in (pl.String, pl.Categorical, pl.Enum)}
    text = {
        f" {name}": cells.alias("").cast(pl.String).str.strip_chars().fill_null("") for name, cells in worded.items()
    }
    return pl.DataFrame(text or {"": pl.repeat("", len(next(iter(columns.values()))), eager=True)})
