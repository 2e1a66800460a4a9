"""Categories and robust errors."""

import warnings

import numpy as np
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import leastwise as lw
from benchmarks.measuring import best, duration, frame, header, row, times

warnings.simplefilter("ignore")
NAMES = [f"x{k}" for k in range(10)]
FORMULA = "y ~ " + " + ".join(NAMES)


def compare(work, ours, *peers):
    ours, theirs = best(ours)[0], [best(peer)[0] for peer in peers]
    row(work, *map(duration, (ours, *theirs)), *[""] * (2 - len(peers)), times(min(theirs) / ours))


def main():
    random = np.random.default_rng(0)
    header("Work", "leastwise", "statsmodels", "pyfixest", "Lead over the faster")
    levels = frame(1_000_000).to_pandas().assign(g=[f"g{k}" for k in random.integers(0, 200, 1_000_000)])
    compare(
        "1M rows, 10 numbers and 200 levels",
        lambda: lw.fit(f"{FORMULA} + g", levels).stderr,
        lambda: smf.ols(f"{FORMULA} + g", levels).fit().bse,
    )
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


main()
