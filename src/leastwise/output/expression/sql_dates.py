"""Reads a date or a time in SQL from the cell's text, which states any offset: no connection's zone comes into it."""

from typing import NamedTuple

from leastwise.data.storage import COMPACT_DAY, COMPACT_MONTH, MONTH, PLAIN
from leastwise.output.expression.sql_cells import DIGITS, Cell, among, double, literal, when
from leastwise.support.frozen import frozen


class _Layout(NamedTuple):
    patterns: tuple[str, ...]
    marks: str  # the characters that it may have besides digits
    month: int  # where it starts, counting from 1
    day: int | None


_LAYOUTS = {
    PLAIN: _Layout(("____-__-__", "____-__-_____:__%"), "-:.+ TZUC", 6, 9),
    MONTH: _Layout(("____-__",), "-", 6, None),
    COMPACT_DAY: _Layout(("________", "________.0"), ".", 5, 7),
    COMPACT_MONTH: _Layout(("______", "______.0"), ".", 5, None),
}
_NO_SUCH_DAYS = ("0230", "0231", "0431", "0631", "0931", "1131")
_UTC = ("UTC", "Etc/UTC")


@frozen
class Moment:
    cell: Cell

    def __post_init__(self) -> None:
        if self.cell.storage.spelling not in _LAYOUTS:
            self.cell.refuse(self.cell.storage.spelling, "Store it as dates, or as text like 2024-01-31, and fit again")

    def seconds(self, since: int) -> str:
        return self.if_valid(self._instant(since))

    def season(self, part: str) -> str:
        """By the column's own clock."""
        cell, storage = self.cell, self.cell.storage
        as_written = self._part(part)
        if not storage.zone and not storage.offsets:
            # An offset may then be the connection's, put there by the column's type.
            return self.if_valid(when(f"{self._zone} = ''", as_written) if self._has_times else as_written)
        if cell.dialect is None:
            cell.refuse(
                "times with a zone", f"For their {part}, name the database, as in --sql duckdb or to_sql('duckdb')"
            )
        if storage.zone:
            return self.if_valid(self._in_zone(part, storage.zone))
        if cell.dialect == "sqlite":
            return self.if_valid(as_written)
        # A type with a zone forgets each cell's offset, which is known only if they all had the same.
        typed = "NULL" if len(storage.offsets) > 1 else self._in_zone(part, "UTC", storage.offsets[0])
        type_name = f"LOWER(CAST({'TYPEOF' if cell.dialect == 'duckdb' else 'PG_TYPEOF'}({cell.column}) AS TEXT))"
        return self.if_valid(f"CASE WHEN {type_name} = 'timestamp with time zone' THEN {typed} ELSE {as_written} END")

    def _in_zone(self, part: str, zone: str, ahead: int = 0) -> str:
        cell, instant = self.cell, f"FLOOR({self._instant(-ahead)})"
        if cell.dialect == "sqlite":
            if zone not in _UTC:
                cell.refuse(f"times in the zone {zone}", "SQLite has no zones: store the local times and fit again")
            code = {"year": "%Y", "month": "%m", "hour": "%H", "weekday": "%w"}[part]
            value = f"STRFTIME('{code}', {instant}, 'unixepoch')"
            return double(f"({value} + 6) % 7 + 1" if part == "weekday" else value)
        if "/" not in zone and zone not in _UTC:  # PostgreSQL takes CET for a fixed offset
            cell.refuse(f"times in the zone {zone}", "Convert it to a zone named like Europe/Paris and fit again")
        field = "ISODOW" if part == "weekday" else part.upper()
        value = double(f"EXTRACT({field} FROM TIMEZONE({literal(zone)}, TO_TIMESTAMP({instant})))")
        return value if zone in _UTC else when(f"{self._zone} <> ''", value)

    @property
    def _layout(self) -> _Layout:
        return _LAYOUTS[self.cell.storage.spelling]

    @property
    def _has_times(self) -> bool:
        return self.cell.storage.spelling == PLAIN

    @property
    def _text(self) -> str:
        if self.cell.dialect == "postgresql":  # JSON has ISO dates, whatever the connection's DateStyle
            return f"TRIM(TO_JSON({self.cell.column}) #>> '{{}}')"
        return f"TRIM({self.cell.raw})"

    def _digits(self, start: int | None, length: int = 2) -> str:
        return f"SUBSTR({self._text}, {start}, {length})" if start else "'01'"

    def _field(self, start: int | None, length: int = 2) -> str:
        """Those of a time that is not there are 0."""
        return f"CAST('0' || {self._digits(start, length)} AS INTEGER)"

    def if_valid(self, value: str) -> str:
        text, layout, year = self._text, self._layout, self._field(1, 4)
        month, day = self._digits(layout.month), self._digits(layout.day)
        shapes = " OR ".join(f"{text} LIKE '{pattern}'" for pattern in layout.patterns)
        conditions = [
            f"({shapes})",
            f"LTRIM({text}, '{DIGITS}{layout.marks}') = ''",
            f"{month} BETWEEN '01' AND '12'",
        ]
        if self._has_times:
            conditions += [f"{self._digits(12)} < '24'", f"{self._digits(15)} < '60'"]
        else:
            conditions.append(f"{self._digits(1)} BETWEEN '18' AND '21'" if layout.month == 5 else f"{text} > '1'")
        if layout.day:
            conditions += [f"{day} BETWEEN '01' AND '31'", f"NOT {among(f'({month} || {day})', _NO_SUCH_DAYS)}"]
            is_leap = f"{year} % 4 = 0 AND ({year} % 100 <> 0 OR {year} % 400 = 0)"
            value = when(f"{month} || {day} <> '0229' OR {is_leap}", value)
        return self.cell.unless_code(when(" AND ".join(conditions), value))

    def _part(self, part: str) -> str:
        if part == "weekday":
            return double(f"CAST({self._days} + 7 * 102782 + 3 AS INTEGER) % 7 + 1")
        if part == "hour":
            return double(self._field(12) if self._has_times else "0")
        return double(self._field(1, 4) if part == "year" else self._field(self._layout.month))

    @property
    def _days(self) -> str:
        """Since 1970."""
        dialect, month = self.cell.dialect, self._field(self._layout.month)
        if dialect == "sqlite" and self._has_times:
            return f"(JULIANDAY({self._digits(1, 10)}) - 2440587.5)"
        if dialect and self._has_times:
            return f"(CAST({self._digits(1, 10)} AS DATE) - DATE '1970-01-01')"
        # By years that start in March, so that a leap day comes last.
        year = f"({self._field(1, 4)} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
        leaps = f"FLOOR({year} / 4e0) - FLOOR({year} / 1e2) + FLOOR({year} / 4e2)"
        months = f"FLOOR((153 * (({month} + 9) % 12) + 2) / 5e0)"
        return f"(365 * {year} + {leaps} + {months} + {self._field(self._layout.day)} - 719469)"

    @property
    def _zone(self) -> str:
        """What follows the time."""
        return f"LTRIM(SUBSTR({self._text}, 17), ':.{DIGITS}')"

    def _instant(self, since: int) -> str:
        """In seconds. The fraction comes last, so that it keeps its digits."""
        midnight = f"86400 * {double(self._days)} - ({since})"
        if not self._has_times:
            return f"({midnight})"
        clock = f"{midnight} + 3600 * {self._field(12)} + 60 * {self._field(15)}"
        seconds = double(f"'0' || LTRIM(REPLACE(SUBSTR({self._text}, 17), {self._zone}, ''), ':')")
        offset = f"REPLACE(TRIM({self._zone}, ' ZUTC'), ':', '') || '0000000'"  # ±HHMMSS, or zeros
        sign = f"SUBSTR({offset}, 1, 1)"
        parts = ((3600, 2), (60, 4), (1, 6))
        ahead = " + ".join(f"{unit} * CAST({sign} || SUBSTR({offset}, {at}, 2) AS INTEGER)" for unit, at in parts)
        return f"({clock} - ({ahead}) + {seconds})"
