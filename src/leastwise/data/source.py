"""Whatever a user calls data, as parts."""

import os
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Unpack

from leastwise.data.batch import Part
from leastwise.data.dask import DaskParts, is_dask, partitions
from leastwise.data.files import FilePart, TextStream, file_parts
from leastwise.data.frames import TableStream, frame_part, stream_part
from leastwise.data.options import ReadOptions, check_options
from leastwise.data.parts import Parts
from leastwise.errors import LeastwiseError


@dataclass(frozen=True)
class Source:
    """Data with the options for reading it. Anything that takes data takes one of these."""

    parts: Parts[Part]
    options: ReadOptions
    repeatable: bool
    paths: tuple[str, ...] = ()


def source(data: Any, *, reread: bool = False, **options: Unpack[ReadOptions]) -> Source:
    """Prepare `data` for reading. With `reread`, a stream is kept in a temporary file so that it can be used again."""
    check_options(options)
    _refuse_after_fork()
    if isinstance(data, Source):
        if any(value is not None for value in options.values()):
            raise LeastwiseError("This data is a Source already. Give the reading options to source() instead.")
        if data.repeatable or not reread:
            return data
        for part in data.parts:
            assert isinstance(part, TextStream | TableStream)
            part.spool.keeps_all = True
        return replace(data, repeatable=True)
    scheduler = options.get("scheduler")
    if is_dask(data):
        _refuse_file_options(options)
        return Source(DaskParts(partitions(data, _partition), scheduler), options, True)
    parts = _parts(data, options)
    paths = tuple(part.path for part in parts if isinstance(part, FilePart))
    if scheduler:
        if not paths:
            raise LeastwiseError("A scheduler's workers read files or Dask frames, not this data. Drop --scheduler.")
        return Source(DaskParts(parts, scheduler), options, True, paths)
    is_stream = isinstance(parts[0], TextStream | TableStream)
    return source(Source(Parts(parts), options, not is_stream, paths), reread=reread)


@cache
def _first_reader() -> int:
    return os.getpid()


def _refuse_after_fork() -> None:
    """polars' threads do not survive a fork, and a child that called on them would wait for ever."""
    if _first_reader() != os.getpid():
        raise LeastwiseError(
            "Tables cannot be read in a process forked from one that has read them. Start it with "
            "multiprocessing.get_context('spawn'), or use threads or fit_xy."
        )


def _partition(origin: str, frame: Any) -> Part | None:
    return frame_part(frame, origin)


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _parts(data: Any, options: ReadOptions) -> list[Part]:
    if _is_path(data):
        return file_parts([os.fspath(data)], options)
    if isinstance(data, list | tuple) and data and all(map(_is_path, data)):
        return file_parts([os.fspath(path) for path in data], options)
    part: Part | None = frame_part(data)
    # pandas' readers have `read` too, but yield frames.
    if not part and callable(getattr(data, "read", None)) and not hasattr(data, "get_chunk"):
        return [TextStream(data, str(getattr(data, "name", "the stream")), options)]
    _refuse_file_options(options)
    if part := part or stream_part(data):
        return [part]
    raise LeastwiseError(
        f"The data must be a path, a frame, a dict of columns, a cursor or an iterable of tables, not "
        f"{type(data).__name__}. For arrays, use fit_xy(X, y)."
    )


def _refuse_file_options(options: ReadOptions) -> None:
    if options.get("names") is not None:
        raise LeastwiseError("names= is for a file with no header. Rename this table's columns instead.")
    if options.get("skip") is not None:
        raise LeastwiseError("skip= is for text files and workbooks, and this table has no lines. Filter it instead.")
