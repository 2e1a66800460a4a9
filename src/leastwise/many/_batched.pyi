"""Arrays are C-contiguous, and hold doubles, 64-bit integers or truths. `terms` is a solver's width less one."""

from typing import TypeAlias

from leastwise.support.arrays import Array, Floats, Integers, Mask

_Records: TypeAlias = tuple[Array, int, int]  # with how many columns and inputs each has
_Rows: TypeAlias = tuple[Floats, Floats | None, Floats | None]  # values and tails, a row for each column; weights
_Solver: TypeAlias = tuple[Floats, bool]  # a row for each column, as `Column`; whether there is an intercept
# With the solver's columns in a record, the baselines, and any penalties.
_Groups: TypeAlias = tuple[_Records, _Solver, Integers, Mask | None, tuple[Floats, float, Floats] | None]
# Each one's start, stop and following row; baselines; and the power of 1 − leverage in HC errors, or −1 for classical.
_Windows: TypeAlias = tuple[Integers, Integers, Integers, Mask | None, int]

def is_usable() -> bool: ...
def accumulate(records: _Records, rows: _Rows, inputs: Floats, codes: Integers, thread: int, threads: int, /) -> None:
    """Only the rows of this thread's share of the groups."""

def merge(records: _Records, others: _Records, codes: Integers, /) -> None: ...
def settle(records: _Records, order: Integers, /) -> None: ...
def solve(groups: _Groups, start: int, stop: int, out: Floats, loadings: Floats | None, /) -> None:
    """`out` has a column for each group: the scalars, estimates and errors. `loadings` is groups × terms × terms."""

def locate(groups: _Groups, rows: _Rows, codes: Integers, order: Integers, out: Floats, /) -> None:
    """For each row in `order`, a row of `out`: its coordinates, residual and prediction."""

def slide(solver: _Solver, rows: _Rows, windows: _Windows, first: int, end: int, held: int, out: Floats, /) -> None:
    """`out` is as for `solve`, then the prediction for the following row. Up to `held` partial sums are kept."""
