"""Absorbed effects beside fixest and pyfixest. RSCRIPT names an Rscript that has fixest, if the usual one does not.

The arguments name the parts to run. `--without fixest,pyfixest` leaves out peers.
"""

import argparse
import os
import subprocess
import tempfile
import warnings
from functools import partial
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


def fixest(formula, data):
    with tempfile.TemporaryDirectory() as folder:
        data.write_csv(path := Path(folder, "panel.csv"))
        line = [os.environ.get("RSCRIPT", "Rscript"), "-e", FIXEST, path, formula, str(thread_count())]
        seconds, *coef = map(float, subprocess.check_output(line).split())
    return seconds, np.array(coef)


def pyfixest(formula, data):
    from pyfixest import feols

    data = data.to_pandas()
    with warnings.catch_warnings(action="ignore"):
        try:
            seconds, fit = best(lambda: feols(formula, data, vcov={"CRV1": "worker"}, lean=True), 1)
        except ValueError:  # it did not converge
            return None, None
    return seconds, fit.coef().to_numpy()


def beside(peer, formula, data, seconds, coef, without):
    """A cell with the peer's time, our lead, and the digits on which the estimates agree."""
    if peer.__name__ in without:
        return ""
    theirs, found = peer(formula, data)
    if not theirs:
        return "fails"
    agreed = min(-np.log10(np.abs(found / coef - 1).max() + 1e-16), 15)
    return f"{duration(theirs)} ({times(theirs / seconds)}), {agreed:.0f} digits"


def peers(without, ring, *models):
    data = panel(100_000, ring)
    header("Firms", "Effects", "leastwise", "Digits guaranteed", "fixest", "pyfixest")
    for effects in models:
        formula = f"{SLOPES} | {effects}"
        seconds, (fit, _) = best(partial(ours, formula, data))
        cells = [beside(peer, formula, data, seconds, fit.coef, without) for peer in (fixest, pyfixest)]
        row("in a ring" if ring else "at random", effects, duration(seconds), fit.digits or "", *cells)


def growth(formula):
    header("Rows", "Workers", "Fit", "Whole command", "Peak memory")
    with tempfile.TemporaryDirectory() as folder:
        for workers in (100_000, 1_000_000):
            panel(workers).write_parquet(path := Path(folder, "panel.parquet"))
            seconds, _ = best(partial(ours, formula, path))
            whole, peak = command("fit", path, formula, "--cluster", "worker", runs=1)
            row(f"{workers * YEARS:,}", f"{workers:,}", duration(seconds), duration(whole), f"{peak:,.0f} MB")


def staggered(without):
    """Six cohorts, and a seventh of the workers never treated."""
    start = pl.col("worker").mod(7).replace_strict(range(7), [3, 4, 5, 6, 7, 8, 9999])
    data = panel(100_000).select("worker", "year", y=pl.col("y") + (pl.col("year") >= start), start=start)
    formula = "y ~ sunab(start, year) | worker + year"
    seconds, (fit, _) = best(partial(ours, formula, data))
    estimates = [event["estimate"] for event in fit.events]
    header("Model", "leastwise", "fixest")
    row("sunab, 6 cohorts", duration(seconds), beside(fixest, formula, data, seconds, estimates, without))


PARTS = {
    "random": lambda without: peers(without, False, "worker", "worker + firm", "worker + firm + year"),
    "ring": lambda without: peers(without, True, "worker + firm"),
    "growth": lambda _: growth(f"{SLOPES} | worker + firm"),
    "staggered": staggered,
}


def run(parts):
    """Each part takes the names of the peers to leave out."""
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--without", default="", help="peers to leave out, with commas between")
    given = parser.parse_args()
    for part in given.parts or parts:
        parts[part](given.without.split(","))


if __name__ == "__main__":
    run(PARTS)
