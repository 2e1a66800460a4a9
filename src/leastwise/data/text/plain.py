"""A short cut for the commonest large file: full lines, whose wanted fields are plain numbers."""

from itertools import pairwise

import numpy as np
import polars as pl

from leastwise.support.threads import in_parallel, thread_count

try:
    from leastwise.data.text import _numbers
except ImportError:  # installed without a compiler
    _numbers = None  # type: ignore[assignment]

_THREAD_BYTES = 1 << 20
_COUNTED_BYTES = 1 << 18  # stays in the cache


def plain_numbers(data: bytes, separator: str, width: int, read: list[int]) -> pl.DataFrame | None:
    """The fields at the positions `read`, as polars would give them. None if any line is not plain."""
    if _numbers is None or not data:
        return None
    threads = min(thread_count(), len(data) // _THREAD_BYTES + 1)
    cuts = sorted({0, *(data.index(b"\n", len(data) * (k + 1) // threads - 1) + 1 for k in range(threads))})
    texts = [memoryview(data)[start:stop] for start, stop in pairwise(cuts)]
    bounds = np.cumsum([0, *(count(text, b"\n") for text in texts)]).tolist()
    if bounds[-1] * width > len(data):
        return None
    values, starts = np.empty((len(read), bounds[-1])), np.full(width, -1, np.int64)
    starts[read] = np.arange(len(read)) * bounds[-1]

    def parse(k: int) -> int:
        rest = values.reshape(-1)[bounds[k] :]
        return _numbers.parse(texts[k], separator.encode(), starts, rest, bounds[k + 1] - bounds[k])

    gaps = in_parallel(parse, range(len(texts)))
    if min(gaps) < 0:
        return None
    return pl.DataFrame([pl.Series(str(k), row, nan_to_null=any(gaps)) for k, row in zip(read, values, strict=True)])


def count(text: bytes | memoryview, byte: bytes) -> int:
    """Several times as fast as bytes.count."""
    values = np.frombuffer(text, np.uint8)
    starts = range(0, len(values), _COUNTED_BYTES)
    return sum(int(np.count_nonzero(values[start : start + _COUNTED_BYTES] == byte[0])) for start in starts)
