"""The files that a path, a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable, suggestion

_TABLE = re.compile(
    r"\.(csv|tsv|tab|gz|bz2|xz|zst|zip|parquet|pq|xls[xmb]?|ods|dta|z?sav|sas7bdat|xpt|feather|arrow|orc|avro)$", re.I
)
_DOCUMENT = re.compile(r"(read_?me|licen[cs]e|copying|notice|manifest|makefile|changelog)\b", re.I)
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


class Found(NamedTuple):
    path: str
    keys: dict[str, str | None]  # from folders named key=value
    is_part: bool = True  # or else it was passed over, which the notes say


def find_files(name: str) -> list[Found]:
    if os.path.isdir(name):
        return _under(name, [name])
    if os.path.exists(name):
        return [Found(name, {})]
    if re.match(r"\w\w+://", name):
        raise LeastwiseError(f"{printable(name)} is a URL, and leastwise reads only local files. Download it first.")
    if name != (at_home := os.path.expanduser(name)):
        return find_files(at_home)
    if "\0" not in name and glob.has_magic(name) and (matches := glob.glob(name, recursive=True)):
        return _under(os.path.dirname(re.split(r"[*?[]", name)[0]), matches)
    folder, base = os.path.split(name)
    nearby = os.listdir(folder or ".") if os.access(folder or ".", os.R_OK) and os.path.isdir(folder or ".") else []
    advice = suggestion(base, nearby[:2000], "files")
    raise LeastwiseError(f"No file matches {printable(name)}. {advice if advice[0] == 'D' else 'Check the path.'}")


def _under(root: str, matches: list[str]) -> list[Found]:
    """A file that a glob matches is a part. Of a folder's files, those that look like tables are."""

    def steps(path: str) -> list[str]:
        return [step for step in os.path.relpath(path, root or ".").split(os.sep) if step != "."]

    _refuse_logged(root or ".")
    matches = [path for path in matches if not any(map(_is_bookkeeping, steps(path)))]
    files = {path: True for path in matches if not os.path.isdir(path)}
    walked = [file for path in matches if os.path.isdir(path) for file in _walk(path, ())]
    walked = [path for path in walked if not _DOCUMENT.match(os.path.basename(path))]
    tables = {path for path in walked if _TABLE.search(path) or not re.search(r"\.[A-Za-z]\w*$", path)}
    if not tables and not files:  # beside other tables a .txt file is a document; alone, it is the table
        tables = {path for path in walked if path.lower().endswith((".txt", ".dat"))}
    files = {path: path in tables for path in walked} | files
    if not any(files.values()):
        raise LeastwiseError(f"{printable(root or '.')} holds no CSV, Parquet or Excel file. Name the files instead.")
    for folder in {os.path.dirname(path) for path in files}:
        _refuse_logged(folder or ".")
    unique = {os.path.realpath(path): path for path in sorted(files, key=_natural_order, reverse=True)}
    return [Found(path, _keys(steps(path)[:-1]), files[path]) for path in sorted(unique.values(), key=_natural_order)]


def _is_bookkeeping(name: str) -> bool:
    return name.startswith((".", "_", "~$")) and name != ".." and "=" not in name


def _walk(folder: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in ancestors:  # a link back up
        return
    _refuse_logged(folder)
    try:
        names = os.listdir(folder)
    except OSError as error:
        raise LeastwiseError(f"{printable(folder)} cannot be read: {error.strerror}. Check its permissions.") from None
    for path in (os.path.join(folder, name) for name in names if not _is_bookkeeping(name)):
        yield from _walk(path, (*ancestors, real)) if os.path.isdir(path) else [path]


def _refuse_logged(folder: str) -> None:
    for log, kind in _LOGS.items():
        if os.path.isdir(os.path.join(folder, log)):
            raise LeastwiseError(
                f"{printable(folder)} is a {kind} table, whose folder also holds rows that were deleted or replaced. "
                "Export it to Parquet, or read it with a library for that format and pass the frame."
            )


def _keys(folders: list[str]) -> dict[str, str | None]:
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder[1:])
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _natural_order(path: str) -> list[tuple[int, str]]:
    """part-2 before part-10, since lags and predictions follow the order of rows."""
    return [(len(run) if run.isdecimal() else 0, run) for run in re.split(r"(\d+)", path)]
