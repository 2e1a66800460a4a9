"""What a user can say about how a file is written."""

from typing import Literal, TypedDict

from leastwise.errors import LeastwiseError
from leastwise.support.wording import quoted, suggestion


class ReadOptions(TypedDict, total=False):
    encoding: str | None
    sheet: str | int | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    scheduler: str | None


def check_options(options: ReadOptions) -> None:
    for name in options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"Unknown option {quoted(name)}. {suggestion(name, ReadOptions.__annotations__, 'options')}")
    if options.get("decimal") not in (None, "point", "comma"):
        raise LeastwiseError(f"decimal must be 'point' or 'comma', not {quoted(options['decimal'])}.")
    try:
        "".encode(options.get("encoding") or "utf-8")
    except (LookupError, ValueError):
        raise LeastwiseError(
            f"{quoted(options['encoding'])} is not a text encoding. Give --encoding a name such as cp1252 or gbk."
        ) from None
