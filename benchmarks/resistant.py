"""Quantile and Huber regression with t(3) noise. quantreg is timed too if RSCRIPT names an R that has it."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import HuberRegressor

import leastwise as lw
from benchmarks.measuring import best, duration, header, row, times

ROWS, WIDTH = 1_000_000, 10
PFN = """a <- commandArgs(TRUE); d <- matrix(readBin(a[1], "double", file.size(a[1]) / 8), as.numeric(a[2]))
X <- d[, -1]; y <- d[, 1]; library(quantreg)
seconds <- function(work) system.time(work)[["elapsed"]]
cat(seconds({fit <- rq(y ~ X - 1, method = "pfn"); summary(fit, se = "nid")}), "")
cat(median(replicate(3, seconds(rq(y ~ X - 1, method = "pfn")))), median(replicate(3, seconds(rq.fit.pfn(X, y)))))"""


def once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def quantreg(design, y):
    with tempfile.NamedTemporaryFile() as file:
        np.vstack([y, design.T]).tofile(file.name)
        line = [os.environ["RSCRIPT"], "-e", PFN, file.name, str(len(y))]
        seconds = map(float, subprocess.check_output(line, stderr=subprocess.DEVNULL).split())
    return zip(("rq(pfn) and summary", "rq(pfn), estimates only", "rq.fit.pfn, estimates only"), seconds, strict=True)


def peers(method, X, y):
    design = sm.add_constant(X)
    if method == "huber":
        yield "scikit-learn's HuberRegressor (estimates only)", best(lambda: HuberRegressor(alpha=0).fit(X, y), 0)[0]
        yield "statsmodels' RLM", once(lambda: sm.RLM(y, design).fit().bse)
        return
    yield "statsmodels' QuantReg", once(lambda: sm.QuantReg(y, design).fit().bse)
    if "RSCRIPT" in os.environ:
        yield from quantreg(design, y)


def main():
    random = np.random.default_rng(0)
    X = random.standard_normal((ROWS, WIDTH))
    y = 1 + X @ random.standard_normal(WIDTH) + random.standard_t(3, ROWS)
    header("1M × 10, with standard errors", "leastwise", "Peer", "Its time", "Lead")
    for method in sys.argv[1:] or ("quantile", "huber"):
        ours = best(lambda method=method: lw.fit_xy(X, y, method=method).stderr)[0]
        for name, theirs in peers(method, X, y):
            row(method, duration(ours), name, duration(theirs), times(theirs / ours))


main()
