"""Timing, memory and the data that the sections share."""

import subprocess
import sys
import time

import numpy as np
import polars as pl

IDLE_SECONDS = 0.2  # BLAS threads spin for a while after their work
SLOW_SECONDS = 3

# A child inherits its parent's peak, so a small process in between does the measuring.
WATCHER = """import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
sys.exit(bool(status))"""


def best(work, seconds=0.7):
    """The least time of several runs, and the result. The first run counts only if it is too slow to repeat."""
    time.sleep(IDLE_SECONDS)
    start = time.perf_counter()
    result, times = work(), []
    if (first := time.perf_counter() - start) > SLOW_SECONDS:
        return first, result
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or (len(times) < 3 and sum(times) < 0.9):
        if not times or times[-1] > 0.1:
            time.sleep(IDLE_SECONDS)
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times), result


def process(*line, runs=3):
    """The least seconds and the greatest peak in MB of a whole process, after one run that is not timed."""
    outputs = [subprocess.check_output([sys.executable, "-S", "-c", WATCHER, *map(str, line)]) for _ in range(runs + 1)]
    seconds, peaks = zip(*(map(float, output.split()) for output in outputs[1:]), strict=True)
    return min(seconds), max(peaks)


def command(*arguments, runs=3):
    return process(sys.executable, "-m", "leastwise", *arguments, runs=runs)


def script(text, *arguments, runs=3):
    return process(sys.executable, "-c", text, *arguments, runs=runs)


def problem(rows, width, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, width))
    return X, 1 + X @ random.standard_normal(width) + random.standard_normal(rows)


def frame(rows, width=10, seed=0):
    X, y = problem(rows, width, seed)
    return pl.DataFrame(X, schema=[f"x{k}" for k in range(width)]).with_columns(y=y)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.{0 if seconds >= 0.01 else 2}f} ms"


def times(ratio):
    return f"{ratio:,.{1 if ratio >= 2 else 2}f}×" if ratio < 100 else f"{ratio:,.0f}×"
