"""Categories and robust errors, from a pandas frame."""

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
    design, y, firm = sm.add_constant(data[NAMES].to_numpy()), data.y.to_numpy(), data.firm.to_numpy()
    compare(
        "5M × 10, HC3",
        lambda: lw.fit(FORMULA, data, errors="hc3").stderr,
        lambda: sm.OLS(y, design).fit(cov_type="HC3").bse,
        lambda: pyfixest.feols(FORMULA, data, vcov="HC3").se(),
    )
    compare(
        "5M × 10, 10,000 clusters",
        lambda: lw.fit(FORMULA, data, cluster="firm").stderr,
        lambda: sm.OLS(y, design).fit(cov_type="cluster", cov_kwds={"groups": firm}).bse,
        lambda: pyfixest.feols(FORMULA, data, vcov={"CRV1": "firm"}).se(),
    )


main()
