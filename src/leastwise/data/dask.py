"""The fold on Dask: one task a part, then a tree of merges. Dask schedules and retries; only summaries travel."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.parts import Item, Merge, Parts, Summary, merged
from leastwise.errors import LeastwiseError
from leastwise.support.threads import thread_allowance
from leastwise.support.wording import printable

_BRANCHES = 8
_CONNECT_SECONDS = 4
_WORKER_SECONDS = 20


def is_dask(data: object) -> bool:
    return "dask" in sys.modules and hasattr(data, "__dask_graph__") and hasattr(data, "to_delayed")


def partitions(frame: Any, make_part: Callable[[str, Any], object]) -> list[Any]:
    import dask

    if not hasattr(frame, "columns"):
        raise LeastwiseError("A formula needs a Dask data frame. For a Dask array, use fit_xy(X, y).")
    return [dask.delayed(make_part)(f"partition {k}", rows) for k, rows in enumerate(frame.to_delayed())]


class RowLabels(NamedTuple):
    """Enough of a Dask frame's index to tell whether another has the same labels, and in the same order."""

    lengths: tuple[int, ...]  # of its partitions
    total: int  # of the labels' hashes
    ordered_total: int  # of each hash times its position

    @classmethod
    def of(cls, frames: dict[str, Any]) -> dict[str, "RowLabels"]:
        import dask

        tasks = {name: map(dask.delayed(_hashed), frame.index.to_delayed()) for name, frame in frames.items()}
        found = dask.compute({name: list(parts) for name, parts in tasks.items()})[0]
        return {name: reduce(cls._joined, parts) for name, parts in found.items()}

    def _joined(self, later: "RowLabels") -> "RowLabels":
        ordered = self.ordered_total + later.ordered_total + sum(self.lengths) * later.total
        return RowLabels(self.lengths + later.lengths, (self.total + later.total) % 2**64, ordered % 2**64)

    def is_reordered(self, other: "RowLabels") -> bool:
        return self.total == other.total and self.ordered_total != other.ordered_total


def _hashed(index: Any) -> RowLabels:
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(index).to_numpy()
    return RowLabels((len(index),), int(hashes.sum()), int(hashes @ np.arange(len(index), dtype=np.uint64)))


def _as_task(work: Callable[[Item], Summary], part: Item) -> Summary | LeastwiseError:
    """A task holds one of its worker's threads. A refusal travels as a result, so it arrives as it was raised."""
    try:
        with thread_allowance(1):
            return work(part)
    except LeastwiseError as error:
        return error


def _merge_task(merge: Merge[Summary], *summaries: Any) -> Any:
    refusal = next((summary for summary in summaries if isinstance(summary, LeastwiseError)), None)
    return refusal or _as_task(partial(merged, merge=merge), summaries)


class DaskParts(Parts[Item]):
    """Items are parts, or delayed calls that make them. Without an address, Dask's current scheduler runs them."""

    def __init__(self, items: Sequence[Any], scheduler: str | None) -> None:
        super().__init__(items)
        self.scheduler = scheduler

    def __iter__(self) -> Iterator[Item]:
        for item in self.items:
            yield self._compute(item) if hasattr(item, "__dask_graph__") else item

    def fold(self, summarise: Callable[[Item], Summary | None], merge: Merge[Summary]) -> Summary | None:
        tasks = list(map(_delayed(partial(_as_task, summarise), "leastwise-part"), self.items))
        combine = _delayed(partial(_merge_task, merge), "leastwise-merge")
        while len(tasks) > 1:
            tasks = [combine(*tasks[k : k + _BRANCHES]) for k in range(0, len(tasks), _BRANCHES)]
        return self._compute(tasks[0])

    def ask_first(self, question: Callable[[Item], Summary]) -> Summary:
        return self._compute(_delayed(partial(_as_task, question), "leastwise-header")(self.items[0]))

    def _compute(self, task: Any) -> Any:
        with self._client() as client:
            result = task.compute(scheduler=client)
        if isinstance(result, LeastwiseError):
            raise result
        return result

    @contextmanager
    def _client(self) -> Iterator[Any]:
        if self.scheduler is None:
            yield None
            return
        connect = _extra("distributed").Client
        try:
            client = connect(self.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise LeastwiseError(
                f"No Dask scheduler answers at {printable(self.scheduler)} ({printable(error)}). "
                "Check the address, or start one with 'dask scheduler'."
            ) from None
        with client:
            try:
                client.wait_for_workers(1, _WORKER_SECONDS)
            except TimeoutError:
                raise LeastwiseError(
                    f"The Dask scheduler at {printable(self.scheduler)} has no workers. Start one with 'dask worker'."
                ) from None
            yield client


def _delayed(function: Callable[..., Any], name: str) -> Any:
    return _extra("dask").delayed(function, name=f"{name}-{os.urandom(16).hex()}", pure=False, traverse=False)


def _extra(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise LeastwiseError('Dask is not installed. Install the extra: pip install ".[dask]" in a clone.') from None
