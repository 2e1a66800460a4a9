"""Names that support/threads.py defines."""

from leastwise.support.threads import _WORK_A_THREAD, in_shares, threads_for

__all__ = ["_WORK_A_THREAD", "in_shares", "threads_for"]
