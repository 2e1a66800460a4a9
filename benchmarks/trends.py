"""Absorbed slopes beside fixest. RSCRIPT names an Rscript that has fixest, if the usual one does not."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import best, command, duration, header, row, times
from benchmarks.panels import YEARS, fixest, ours, panel


def peers(folder):
    data = panel(100_000)
    data.write_csv(path := folder / "panel.csv")
    header("Effects", "leastwise", "Digits guaranteed", "fixest")
    for effects in ("worker[year]", "worker[year] + year", "worker[year] + firm"):
        formula = f"y ~ x0 | {effects}"
        seconds, (fit, _) = best(lambda formula=formula: ours(formula, data))
        theirs, coef = fixest(formula, path)
        agreed = min(-np.log10(np.abs(coef / fit.coef - 1).max() + 1e-16), 15)
        peer = f"{duration(theirs)} ({times(theirs / seconds)}), {agreed:.0f} digits"
        row(effects, duration(seconds), fit.digits or "", peer)


def growth(folder):
    header("Rows", "Workers", "Whole command", "Peak memory")
    for workers in (100_000, 1_000_000):
        panel(workers).write_parquet(path := folder / "panel.parquet")
        whole, peak = command("fit", path, "y ~ x0 | worker[year] + year", "--cluster", "worker", runs=1)
        row(f"{workers * YEARS:,}", f"{workers:,}", duration(whole), f"{peak:,.0f} MB")


PARTS = {"peers": peers, "growth": growth}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](Path(scratch))
