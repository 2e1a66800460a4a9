"""The few things that a prediction needs of a language. Users' names and levels are always quoted."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from leastwise.data.storage import Storage
from leastwise.data.text.spelling import MISSING, MISSING_NUMBER
from leastwise.design.design import Design, Variable
from leastwise.errors import LeastwiseError
from leastwise.support.wording import quoted


class Language(ABC):
    title: ClassVar[str]
    longest: ClassVar[int]  # characters

    @abstractmethod
    def column(self, name: str, less: int) -> str:
        """As a double, undefined if it is empty."""

    @abstractmethod
    def seconds(self, name: str, since: int) -> str:
        """Of a date or a time. `since` counts from 1970."""

    @abstractmethod
    def season(self, part: str, name: str) -> str:
        """The year, month, hour or weekday, with Monday as 1."""

    @abstractmethod
    def has_level(self, name: str, level: str) -> str: ...

    @abstractmethod
    def is_empty(self, name: str, is_text: bool) -> str: ...

    @abstractmethod
    def is_undefined(self, value: str) -> str: ...

    @abstractmethod
    def first_defined(self, value: str, other: str) -> str: ...

    @abstractmethod
    def either(self, condition: str, yes: str, no: str) -> str: ...

    @abstractmethod
    def both(self, conditions: list[str]) -> str: ...

    @abstractmethod
    def cases(self, choices: Iterable[tuple[str, str]]) -> str:
        """The value for the first condition that holds, and undefined if none does."""

    def number(self, value: float) -> str:
        return f"({value!r})" if value < 0 else repr(value)


def storage_of(design: Design, name: str) -> Storage:
    """Where the model does not say, plain cells that may be text: any other is then read as undefined."""
    return design.variables[name].storage or Storage(is_text=not design.formula.is_positional, from_file=True)


def gap_words(variable: Variable, storage: Storage) -> list[str]:
    """The trimmed texts that are a gap. A code that is a number also matches by value."""
    if variable.kind not in ("category", "boolean"):
        words: Iterable[str] = MISSING_NUMBER
    elif storage.from_file:
        words = MISSING
    else:
        words = [""] if storage.is_text else ["", "nan", "-nan", "NaN"]
    return [word for word in dict.fromkeys([*words, *storage.codes]) if word not in variable.levels]


def in_quotes(text: str, mark: str = '"') -> str:
    if "\0" in text:
        raise LeastwiseError(f"{quoted(text)} has a NUL character, which cannot be quoted. Rename it.")
    return mark + text.replace(mark, 2 * mark) + mark
