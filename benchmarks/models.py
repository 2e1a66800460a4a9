"""Categories and robust errors. It is run as benchmarks.panels is."""

import warnings
from functools import partial

import numpy as np
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import leastwise as lw
from benchmarks.measuring import best, duration, frame, header, row, times
from benchmarks.panels import run

warnings.simplefilter("ignore")
NAMES = [f"x{k}" for k in range(10)]
FORMULA = "y ~ " + " + ".join(NAMES)
PEERS = ("statsmodels", "pyfixest")


def compared(without, work, ours, *peers):
    ours = best(ours)[0]
    theirs = {name: best(peer)[0] for name, peer in zip(PEERS, peers, strict=False) if name not in without}
    cells = [duration(theirs[name]) if name in theirs else "" for name in PEERS]
    row(work, duration(ours), *cells, times(min(theirs.values()) / ours) if theirs else "")


def levels(without):
    random = np.random.default_rng(0)
    header("Work", "leastwise", *PEERS, "Lead over the faster")
    data = frame(1_000_000).to_pandas().assign(g=[f"g{k}" for k in random.integers(0, 200, 1_000_000)])
    for work, ours, theirs in (("", {}, {}), (", HC1", {"errors": "hc1"}, {"cov_type": "HC1"})):
        compared(
            without,
            f"1M rows, 10 numbers and 200 levels{work}",
            lambda ours=ours: lw.fit(f"{FORMULA} + g", data, **ours).stderr,
            lambda theirs=theirs: smf.ols(f"{FORMULA} + g", data).fit(**theirs).bse,
        )


def errors(without):
    random, compare = np.random.default_rng(0), partial(compared, without)
    header("Work", "leastwise", *PEERS, "Lead over the faster")
    data = frame(5_000_000).to_pandas().assign(firm=random.integers(0, 10_000, 5_000_000))
    X, y, firm = data[NAMES].to_numpy(), data.y.to_numpy(), data.firm.to_numpy()
    design = sm.add_constant(X)
    for work, ours, theirs, vcov in (
        ("HC3", {"errors": "hc3"}, {"cov_type": "HC3"}, "HC3"),
        (
            "10,000 clusters",
            {"cluster": "firm"},
            {"cov_type": "cluster", "cov_kwds": {"groups": firm}},
            {"CRV1": "firm"},
        ),
    ):
        compare(
            f"5M × 10, {work}, by formula",
            lambda ours=ours: lw.fit(FORMULA, data, **ours).stderr,
            lambda theirs=theirs: smf.ols(FORMULA, data).fit(**theirs).bse,
            lambda vcov=vcov: pyfixest.feols(FORMULA, data, vcov=vcov).se(),
        )
        on_arrays = {"cluster": firm} if "cluster" in ours else ours
        compare(
            f"5M × 10, {work}, on arrays",
            lambda ours=on_arrays: lw.fit_xy(X, y, **ours).stderr,
            lambda theirs=theirs: sm.OLS(y, design).fit(**theirs).bse,
        )


if __name__ == "__main__":
    run({"levels": levels, "errors": errors})
