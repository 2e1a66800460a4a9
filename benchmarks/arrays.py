"""fit_xy beside its peers: time, and in brackets the correct digits of the worst estimate.

Arguments choose among the shapes by their number of rows.
"""

import os
import sys

import numpy as np

import leastwise as lw
from benchmarks.measuring import best, duration, header, problem, row, times
from benchmarks.peers import PEERS, leastwise
from leastwise.support.threads import in_parallel, thread_count

SHAPES = [(20_000_000, 1), (5_000_000, 10), (1_000_000, 50), (200_000, 200), (20_000, 1000), (100, 1)]
NEVER_FASTEST = ("scikit-learn", "statsmodels", "lstsq")  # on large arrays


def truth(X, y):
    """Refined in long doubles, which is enough for these well-conditioned columns."""
    design = np.vstack([np.ones(len(y)), X.T])
    inverse, estimates = np.linalg.inv(design @ design.T), np.zeros(len(design), np.longdouble)
    for _ in range(2):
        residuals = y - sum(value * column for value, column in zip(estimates, design, strict=True))
        estimates += inverse @ np.array([(column * residuals).sum() for column in design])
    return estimates


def read_once(X, y):
    pieces = zip(np.array_split(X.ravel("K"), thread_count()), np.array_split(y, thread_count()), strict=True)
    shares = list(pieces)
    return best(lambda: in_parallel(lambda share: [values.max() for values in share], shares), 0.5)[0]


print(f"\nKernel: {lw.kernel_name()}. Threads: {thread_count()}.")
is_held_back = "LEASTWISE_KERNEL" in os.environ
peers = {name: tool for name, tool in PEERS.items() if not (is_held_back and name in NEVER_FASTEST)}
header("Rows × columns", "Reading X and y", "leastwise", *peers, "Lead over the fastest")
for rows, width in SHAPES[1:5] if is_held_back else SHAPES:
    if sys.argv[1:] and str(rows) not in sys.argv[1:]:
        continue
    X, y = problem(rows, width)
    exact = truth(X, y)
    results = [best(tool(X, y)) for tool in (leastwise, *peers.values())]
    cells = [
        f"{duration(seconds)} ({min(-np.log10(np.abs(found / exact - 1).max() + 1e-20), 16):.1f})"
        for seconds, found in results
    ]
    lead = min(seconds for seconds, _ in results[1:]) / results[0][0]
    row(f"{rows:,} × {width:,}", duration(read_once(X, y)), *cells, times(lead))
