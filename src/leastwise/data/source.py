"""Whatever a user calls data, as parts."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Unpack

import numpy as np

from leastwise.data.batch import Part
from leastwise.data.dask import DaskParts, is_dask, partitions
from leastwise.data.files import FilePart, StreamPart, file_parts, is_path
from leastwise.data.frames import ChainPart, arrow_stream_part, frame_part, lone_column
from leastwise.data.options import ReadOptions, check_options
from leastwise.data.parts import Parts
from leastwise.data.spool import SpooledPart
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import is_pandas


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
        return Source(Parts([SpooledPart(part) for part in data.parts]), data.options, True)
    scheduler = options.get("scheduler")
    if is_dask(data):
        return Source(DaskParts(partitions(data, _partition), scheduler), options, True)
    parts = _parts(data, options)
    paths = tuple(part.path for part in parts if isinstance(part, FilePart))
    if scheduler:
        if not paths:
            raise LeastwiseError("A scheduler's workers read files or Dask frames, not this data. Drop --scheduler.")
        return Source(DaskParts(parts, scheduler), options, True, paths)
    return source(Source(Parts(parts), options, all(part.repeatable for part in parts), paths), reread=reread)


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


def _parts(data: Any, options: ReadOptions) -> list[Part]:
    if is_path(data):
        return file_parts([os.fspath(data)], options)
    if isinstance(data, list | tuple) and data and all(map(is_path, data)):
        return file_parts([os.fspath(path) for path in data], options)
    if part := frame_part(data):
        return [part]
    if is_pandas(data, "Series"):
        raise lone_column(data)
    if hasattr(data, "read"):
        return [StreamPart.of_file_object(data, options)]
    if hasattr(data, "__arrow_c_stream__"):
        return [arrow_stream_part(data)]
    if isinstance(data, Iterable) and not isinstance(data, bytes | np.ndarray):
        return [ChainPart(data)]
    raise LeastwiseError(
        f"The data must be a path, a frame, a dict of columns or an iterable of those, not {type(data).__name__}. "
        "For arrays, use fit_xy(X, y)."
    )
