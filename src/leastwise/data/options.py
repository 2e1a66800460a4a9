"""What a user can say about how a file is written."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from leastwise.data.skipping import SkippedLines
from leastwise.errors import LeastwiseError
from leastwise.support.wording import quoted, suggestion

_CHOICES = {"decimal": ("point", "comma"), "comments": ("skip", "data"), "summary_rows": ("keep", "skip")}


class ReadOptions(TypedDict, total=False):
    """The keywords that every call which takes data accepts. docs/data.md describes them."""

    encoding: str | None
    sheet: str | int | None
    names: str | Sequence[str] | None
    skip: str | int | Sequence[str | int] | None
    missing: str | float | Sequence[str | float] | None
    date_format: str | None
    first_year: int | None
    decimal: Literal["point", "comma"] | None
    comments: Literal["skip", "data"] | None
    summary_rows: Literal["keep", "skip"] | None
    scheduler: str | None


def given_names(options: ReadOptions) -> list[str]:
    """The column names of a file that has no header."""
    names = options.get("names")
    return [str(name).strip() for name in (names.split(",") if isinstance(names, str) else names or ())]


def missing_codes(options: ReadOptions) -> list[str]:
    codes = options.get("missing")
    return [] if codes is None else [str(code).strip() for code in (codes if _is_several(codes) else [codes])]  # type: ignore[union-attr]


def _is_several(value: object) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str)


def check_options(options: ReadOptions) -> None:
    for name, value in options.items():
        if name not in ReadOptions.__annotations__:
            known = ReadOptions.__annotations__
            raise TypeError(f"Unknown option {quoted(name)}. {suggestion(name, known, 'options')}")
        if value is not None and name in _CHOICES and value not in (choices := _CHOICES[name]):
            raise LeastwiseError(f"{name} must be '{choices[0]}' or '{choices[1]}', not {quoted(value)}.")
    if (names := options.get("names")) is not None and not (hasattr(names, "__iter__") and any(given_names(options))):
        raise LeastwiseError(f"names must list the columns, such as 'x,y', not {quoted(names)}.")
    if (year := options.get("first_year")) is not None and year not in range(1000, 9900):
        raise LeastwiseError(f"first_year must be a year such as 1930, not {quoted(options['first_year'])}.")
    SkippedLines.parse(options.get("skip"))
    try:
        "".encode(options.get("encoding") or "utf-8")
    except (LookupError, ValueError):
        raise LeastwiseError(
            f"{quoted(options['encoding'])} is not a text encoding. Give --encoding a name such as cp1252 or gbk."
        ) from None
