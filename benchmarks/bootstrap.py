"""The wild cluster bootstrap beside pyfixest's wildboottest. An argument gives another number of rows."""

import sys
import warnings

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.measuring import best, duration, header, row, times

CLUSTERS = 50
YEARS = 10
DRAWS = 9999
SLOPES = "y ~ x0 + x1 + x2 + x3 + x4"


def states(rows):
    """Predictors and noise each have a part that a state shares. The true slope of x0 is zero."""
    random = np.random.default_rng(0)
    state, year = random.integers(CLUSTERS, size=rows), random.integers(YEARS, size=rows)

    def column():
        return random.normal(size=CLUSTERS)[state] + random.normal(size=rows)

    columns = {f"x{k}": column() for k in range(5)}
    y = sum(k * x for k, x in enumerate(columns.values())) + column()
    return pl.DataFrame(columns | {"y": y, "state": state, "year": year})


def ours(formula, data):
    """The fit, and the bootstrap of every coefficient."""
    fit = lw.fit(formula, data, cluster="state", bootstrap=DRAWS)
    return fit.p_bootstrap[fit.names.index("x0")]


def pyfixest(formula, data):
    """The fit, and the bootstrap of one coefficient."""
    from pyfixest import feols

    with warnings.catch_warnings(action="ignore"):
        fit = feols(formula, data, vcov={"CRV1": "state"})
        return float(fit.wildboottest(param="x0", reps=DRAWS, seed=1)["Pr(>|t|)"])


def peers(rows):
    data = states(rows)
    as_pandas = data.to_pandas()
    pyfixest(SLOPES, states(1000).to_pandas())  # its imports and compilation are not timed
    header("Effects", "leastwise, every coefficient", "p", "pyfixest, one coefficient", "p")
    for effects in ("", "state + year"):
        formula = f"{SLOPES} | {effects}" if effects else SLOPES
        seconds, p = best(lambda formula=formula: ours(formula, data))
        theirs, their_p = best(lambda formula=formula: pyfixest(formula, as_pandas))
        comparison = f"{duration(theirs)} ({times(theirs / seconds)})"
        row(effects or "none", duration(seconds), f"{p:.3f}", comparison, f"{their_p:.3f}")


if __name__ == "__main__":
    peers(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
