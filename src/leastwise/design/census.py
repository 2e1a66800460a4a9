"""What a pass learns about the rows besides their moments."""

from collections import Counter
from dataclasses import field
from typing import TypeVar

from leastwise.data.columns import Kind
from leastwise.data.places import LeftOut
from leastwise.data.storage import Storage
from leastwise.design.missing_codes import Tails
from leastwise.design.profile import Profile
from leastwise.design.time.recent import Recent
from leastwise.errors import LeastwiseError
from leastwise.support.frozen import frozen
from leastwise.support.wording import counted, listed, printable, quoted

_NOTES_KEPT = 12

Summary = TypeVar("Summary", Profile, Recent, Storage, Tails)


@frozen
class Census:
    rows: int = 0
    skipped: int = 0
    weightless: int = 0
    missing: dict[str, int] = field(default_factory=dict)  # skipped rows, by column
    kinds: dict[str, Kind] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    levels: dict[str, frozenset[str]] = field(default_factory=dict)
    declared: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    from_text: bool = False  # some rows came from a text file or a workbook
    not_data: dict[str, LeftOut] = field(default_factory=dict)  # by sort: summary rows, notes and the like
    codes: dict[str, Tails] = field(default_factory=dict)  # where a column may have one such as -999
    filtered: int = 0
    named: dict[tuple[str, str], bool] = field(default_factory=dict)  # whether a level that the filter names occurs
    unpredictable: dict[str, int] = field(default_factory=dict)  # new rows that the model cannot take, by reason
    profiles: dict[str, Profile] = field(default_factory=dict)
    recent: dict[str, Recent] = field(default_factory=dict)  # of the lagged columns of one series
    storage: dict[str, Storage] = field(default_factory=dict)

    def range_of(self, name: str) -> tuple[float | None, float | None]:
        return self.ranges.get(name, (None, None))

    def merge(self, other: "Census") -> "Census":
        for name, kind in other.kinds.items():
            if (mine := self.kinds.get(name, kind)) != kind:
                raise LeastwiseError(
                    f"Column {quoted(name)} is a {mine} in one part of the data and a {kind} in another. "
                    "Give it one type throughout, or wrap it in C() if it is a category."
                )
        ranges = dict(self.ranges)
        for name, (low, high) in other.ranges.items():
            my_low, my_high = ranges.get(name, (low, high))
            ranges[name] = min(low, my_low), max(high, my_high)
        return Census(
            self.rows + other.rows,
            self.skipped + other.skipped,
            self.weightless + other.weightless,
            self.missing | {name: count + self.missing.get(name, 0) for name, count in other.missing.items()},
            self.kinds | other.kinds,
            ranges,
            self.levels | {name: seen.union(self.levels.get(name, ())) for name, seen in other.levels.items()},
            self.declared | {name: _joined(self.declared.get(name, ()), seen) for name, seen in other.declared.items()},
            _joined(self.notes, other.notes)[:_NOTES_KEPT],
            self.from_text or other.from_text,
            self.not_data | {sort: self.not_data.get(sort, LeftOut()) + rows for sort, rows in other.not_data.items()},
            _merged(self.codes, other.codes),
            self.filtered + other.filtered,
            self.named | {level: seen or self.named.get(level, False) for level, seen in other.named.items()},
            dict(Counter(self.unpredictable) + Counter(other.unpredictable))
            if other.unpredictable
            else self.unpredictable,
            _merged(self.profiles, other.profiles),
            _merged(self.recent, other.recent),
            _merged(self.storage, other.storage),
        )


def _merged(first: dict[str, Summary], second: dict[str, Summary]) -> dict[str, Summary]:
    return first | {name: first[name].merge(each) if name in first else each for name, each in second.items()}


def _joined(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))


def absent_levels(census: Census) -> list[str]:
    return [
        f"No row has {quoted(level)} in {printable(name)}: check its spelling and letter case."
        for (name, level), seen in census.named.items()
        if not seen
    ][:_NOTES_KEPT]


def check_rows(census: Census) -> None:
    if census.rows:
        return
    if census.skipped:
        gaps = listed([f"{count:,} in {quoted(name)}" for name, count in census.missing.items()])
        raise LeastwiseError(
            f"No rows are left to fit: each has a missing value ({gaps}). Leave out any of those columns that "
            "the model can do without. --fill (fill=True in Python) fills a predictor's gaps, but never the response's."
        )
    if census.filtered:
        absent = " ".join(absent_levels(census)) or "Loosen it."
        raise LeastwiseError(f"No rows are left to fit: none of the {census.filtered:,} meets the filter. {absent}")
    if census.weightless:
        raise LeastwiseError(f"No rows are left to fit: the weight is zero on all {counted(census.weightless, 'row')}.")
    raise LeastwiseError("The data has no rows to fit. Check that there are observations under the column names.")
