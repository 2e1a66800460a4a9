"""How a column's cells were written. A model keeps it, so that an export reads them as the fit did."""

from leastwise.support.frozen import frozen

# The spellings of a fixed shape. Any other is a description, such as "numbers with a currency sign".
PLAIN = "plain"  # a typed number or date, text such as -1.5e3 or 2024-01-31T09:30:00Z, or a level
CLOCK = "h:mm:ss"  # a typed time of day, or text such as 1:30 or 36:05:10.5
COMPACT_DAY, COMPACT_MONTH, MONTH = "yyyymmdd", "yyyymm", "yyyy-mm"
DURATION = "durations"  # typed, or text in any other shape than CLOCK


@frozen
class Storage:
    spellings: tuple[str, ...] = ()  # every one that its cells had
    is_text: bool = False  # and not typed; all of a text file or a workbook is
    from_file: bool = False  # a text file or a workbook, where a word such as NA is a gap in a category too
    is_single: bool = False  # 32-bit floats
    zone: str = ""  # that its type names
    offsets: tuple[int, ...] = ()  # from UTC, in seconds, that its text states
    codes: tuple[str, ...] = ()  # the user's, for a missing value

    @property
    def spelling(self) -> str:
        return " and ".join(self.spellings) or PLAIN

    def merge(self, other: "Storage") -> "Storage":
        if other == self:
            return self
        return Storage(
            tuple(sorted({*self.spellings, *other.spellings})),
            self.is_text or other.is_text,
            self.from_file or other.from_file,
            self.is_single or other.is_single,
            self.zone or other.zone,
            tuple(sorted({*self.offsets, *other.offsets})),
            self.codes,
        )
