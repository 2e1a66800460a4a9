"""fit_xy beside its peers: time, and in brackets the correct digits of the worst estimate.

Arguments choose among the shapes by their number of columns.
"""

import os
import sys

import numpy as np

import leastwise as lw
from benchmarks.measuring import best, duration, header, problem, row, times
from benchmarks.peers import PEERS, leastwise
from leastwise.support.threads import in_parallel, thread_count

SHAPES = [
    (20_000_000, 1, "C"),
    (5_000_000, 10, "CF"),
    (1_000_000, 50, "CF"),
    (200_000, 200, "C"),
    (20_000, 1000, "C"),
    (100, 1, "C"),
]


def truth(X, y):
    """Refined in long doubles, which is enough for these well-conditioned columns."""
    design = np.vstack([np.ones(len(y)), X.T])
    inverse, estimates = np.linalg.inv(design @ design.T), np.zeros(len(design), np.longdouble)
    for _ in range(3):
        residuals = y - sum(value * column for value, column in zip(estimates, design, strict=True))
        estimates += inverse @ np.array([(column * residuals).sum() for column in design])
    return estimates


def read_once(X, y):
    pieces = zip(np.array_split(X.ravel("K"), thread_count()), np.array_split(y, thread_count()), strict=True)
    shares = list(pieces)
    return best(lambda: in_parallel(lambda share: [values.max() for values in share], shares), 0.5)[0]


print(f"\nKernel: {lw.kernel_name()}. Threads: {thread_count()}.")
header("Rows × columns", "Reading X and y", "leastwise", *PEERS, "Lead over the fastest")
is_held_back = "LEASTWISE_KERNEL" in os.environ
for rows, width, orders in [(*shape[:2], "C") for shape in SHAPES[1:5]] if is_held_back else SHAPES:
    if str(width) not in (sys.argv[1:] or [str(width)]):
        continue
    X, y = problem(rows, width)
    exact = truth(X, y)
    for order in orders:
        X = np.asarray(X, order=order)
        results = [best(tool(X, y)) for tool in (leastwise, *PEERS.values())]
        cells = [
            f"{duration(seconds)} ({min(-np.log10(np.abs(found / exact - 1).max() + 1e-20), 16):.1f})"
            for seconds, found in results
        ]
        lead = min(seconds for seconds, _ in results[1:]) / results[0][0]
        row(f"{rows:,} × {width:,}, {order}", duration(read_once(X, y)), *cells, times(lead))
