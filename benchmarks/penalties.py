"""Cross-validated paths of 100 penalties and 10 folds.

To run only some, name them: lasso, ridge, middling, wide, glmnet or file.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import linear_model

import leastwise as lw
import leastwise.sklearn
from benchmarks.measuring import best, command, duration, frame, header, row, times

ALPHAS = np.geomspace(1e-3, 1e6, 100)
SHAPES = {"lasso": (1_000_000, 50), "ridge": (1_000_000, 50), "middling": (100_000, 200), "wide": (500, 2000)}
GLMNET = """suppressMessages(library(glmnet)); given <- commandArgs(TRUE); rows <- as.integer(given[2])
data <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), rows, byrow = TRUE); X <- data[, -1]
cat(system.time(cv.glmnet(X, data[, 1], nfolds = 10))[["elapsed"]])"""


def sparse_problem(rows, width):
    """Neighbouring columns are correlated, and 20 have an effect."""
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, width))
    X[:, 1:] += 0.5 * X[:, :-1]
    return X, 1 + X[:, :20] @ random.standard_normal(20) + 2 * random.standard_normal(rows)


def once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(name):
    X, y = sparse_problem(*SHAPES[name])
    method, peer, settings = (
        (lw.Ridge(), "RidgeCV", {"alphas": ALPHAS}) if name == "ridge" else (lw.Lasso(), "LassoCV", {"cv": 10})
    )
    ours, _ = best(partial(lw.fit_xy, X, y, method=method))
    drop_in, _ = best(partial(getattr(leastwise.sklearn, peer)(**settings).fit, X, y))
    theirs = once(partial(getattr(linear_model, peer)(**settings).fit, X, y))
    leads = (f"{duration(seconds)}, {times(theirs / seconds)}" for seconds in (ours, drop_in))
    row(f"{len(X):,} × {X.shape[1]:,}", f"`{peer}` {duration(theirs)}", *leads)


def compare_with_glmnet():
    X, y = sparse_problem(*SHAPES["middling"])
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([y, X]).tofile(path := Path(folder, "data"))
        theirs = float(subprocess.check_output([os.environ.get("RSCRIPT", "Rscript"), "-e", GLMNET, path, str(len(y))]))
    ours, _ = best(partial(lw.fit_xy, X, y, method=lw.Lasso()))
    row(
        f"{len(X):,} × {X.shape[1]:,}",
        f"`cv.glmnet` {duration(theirs)}",
        f"{duration(ours)}, {times(theirs / ours)}",
        "",
    )


wanted = sys.argv[1:] or [*SHAPES, "file", *["glmnet"] * bool(shutil.which("Rscript"))]
header("Rows × columns", "Peer", "`fit_xy`, and its lead", "`leastwise.sklearn`, and its lead")
for name in filter(SHAPES.get, wanted):
    compare(name)
if "glmnet" in wanted:
    compare_with_glmnet()

if "file" in wanted:
    with tempfile.TemporaryDirectory() as folder:
        frame(5_000_000).select(pl.all().round(6)).write_csv(path := Path(folder, "5M.csv"))
        header(f"A CSV file of {path.stat().st_size / 1e6:.0f} MB", "Time", "Memory")
        for options in ([], ["--folds", "10"], ["--method", "lasso"]):
            seconds, peak = command("fit", path, "y ~ .", *options)
            row(f"`{' '.join(options)}`" if options else "A plain fit", duration(seconds), f"{peak:.0f} MB")
