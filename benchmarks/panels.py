"""Absorbed effects beside fixest and pyfixest. RSCRIPT names an Rscript that has fixest, if the usual one does not."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.measuring import best, command, duration, header, row, times
from leastwise.support.threads import thread_count

YEARS = 10
WORKERS_A_FIRM = 23
SLOPES = "y ~ x0 + x1 + x2 + x3 + x4"

FIXEST = """library(fixest); sunab <- fixest:::sunab
a <- commandArgs(TRUE); setFixest_nthreads(as.integer(a[3])); setFixest_notes(FALSE)
d <- read.csv(a[1], colClasses = "numeric"); times <- c()
for (name in intersect(names(d), c("worker", "firm", "year"))) d[[name]] <- as.integer(d[[name]])
while (length(times) < 6 && sum(times) < 3) { Sys.sleep(0.2)
  times <- c(times, system.time(fit <- feols(as.formula(a[2]), d, cluster = ~worker))[[3]]) }
cat(min(times), sprintf("%.17g", coef(fit)))"""


def panel(workers, ring=False):
    """Each worker has a row a year. In a ring, a worker's firms are neighbours, so distant firms are barely linked."""
    random, rows, firms = np.random.default_rng(0), np.arange(workers * YEARS), round(workers / WORKERS_A_FIRM)
    worker, year = np.divmod(rows, YEARS)
    firm = rows % firms if ring else random.integers(firms, size=len(rows))
    effects = random.normal(size=workers)[worker] + random.normal(size=firms)[firm] + random.normal(size=YEARS)[year]
    columns = {f"x{k}": random.normal(size=len(rows)) + effects / 2 for k in range(5)}
    y = sum((k + 1) * x for k, x in enumerate(columns.values())) + effects + random.normal(size=len(rows))
    return pl.DataFrame(columns | {"y": y, "worker": worker, "firm": firm, "year": year})


def ours(formula, data):
    fit = lw.fit(formula, data, cluster="worker")
    return fit, fit.stderr


def fixest(formula, path):
    line = [os.environ.get("RSCRIPT", "Rscript"), "-e", FIXEST, path, formula, str(thread_count())]
    seconds, *coef = map(float, subprocess.check_output(line).split())
    return seconds, np.array(coef)


def pyfixest(formula, data):
    from pyfixest import feols

    with warnings.catch_warnings(action="ignore"):
        try:
            seconds, fit = best(lambda: feols(formula, data, vcov={"CRV1": "worker"}, lean=True), 1)
        except ValueError:  # it did not converge
            return None, None
    return seconds, fit.coef().to_numpy()


def peers(folder, ring, *models):
    data = panel(100_000, ring)
    data.write_csv(path := folder / "panel.csv")
    header("Firms", "Effects", "leastwise", "Digits guaranteed", "fixest", "pyfixest")
    for effects in models:
        formula = f"{SLOPES} | {effects}"
        seconds, (fit, _) = best(lambda formula=formula: ours(formula, data))
        cells = []
        for theirs, coef in (fixest(formula, path), pyfixest(formula, data.to_pandas())):
            agreed = theirs and min(-np.log10(np.abs(coef / fit.coef - 1).max() + 1e-16), 15)
            cells.append(f"{duration(theirs)} ({times(theirs / seconds)}), {agreed:.0f} digits" if theirs else "fails")
        row("in a ring" if ring else "at random", effects, duration(seconds), fit.digits or "", *cells)


def growth(folder):
    header("Rows", "Workers", "Fit", "Whole command", "Peak memory")
    for workers in (100_000, 1_000_000):
        panel(workers).write_parquet(path := folder / "panel.parquet")
        formula = f"{SLOPES} | worker + firm"
        seconds, _ = best(lambda path=path, formula=formula: ours(formula, path))
        whole, peak = command("fit", path, formula, "--cluster", "worker", runs=1)
        row(f"{workers * YEARS:,}", f"{workers:,}", duration(seconds), duration(whole), f"{peak:,.0f} MB")


def staggered(folder):
    """Six cohorts, and a seventh of the workers never treated."""
    start = pl.col("worker").mod(7).replace_strict(range(7), [3, 4, 5, 6, 7, 8, 9999])
    data = panel(100_000).select("worker", "year", y=pl.col("y") + (pl.col("year") >= start), start=start)
    data.write_csv(path := folder / "staggered.csv")
    formula = "y ~ sunab(start, year) | worker + year"
    seconds, (fit, _) = best(lambda: ours(formula, data))
    theirs, coef = fixest(formula, path)
    agreed = min(-np.log10(np.abs(coef / [event["estimate"] for event in fit.events] - 1).max() + 1e-16), 15)
    header("Model", "leastwise", "fixest")
    row("sunab, 6 cohorts", duration(seconds), f"{duration(theirs)} ({times(theirs / seconds)}), {agreed:.0f} digits")


PARTS = {
    "random": lambda folder: peers(folder, False, "worker", "worker + firm", "worker + firm + year"),
    "ring": lambda folder: peers(folder, True, "worker + firm"),
    "growth": growth,
    "staggered": staggered,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](Path(scratch))
