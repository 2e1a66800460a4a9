"""What weights, other types, hard columns and standard errors cost, and the memory that a fit takes."""

import time
import tracemalloc

import numpy as np
import statsmodels.api as sm

import leastwise as lw
from benchmarks.measuring import best, duration, header, problem, row, script, times
from benchmarks.peers import PEERS


def compare(work, ours, other, theirs):
    ours, theirs = best(ours)[0], best(theirs)[0]
    row(work, duration(ours), other, duration(theirs), times(theirs / ours))


def narrow():
    X, y = problem(5_000_000, 10)
    weights, single, single_y = np.random.default_rng(1).random(len(y)) + 0.1, X.astype("f4"), y.astype("f4")
    stamped, twins, x = X.copy(), X.copy(), 2000 + 10 * X[:, 0]
    stamped[:, 0], twins[:, 1] = 1.7e9 + np.arange(len(y)), X[:, 0] + 1e-9 * X[:, 1]
    plain = "our plain fit", lambda: lw.fit_xy(X, y)
    compare("5M × 10, weighted", lambda: lw.fit_xy(X, y, weights=weights), *plain)
    compare("5M × 10, float32", lambda: lw.fit_xy(single, single_y), *plain)
    compare("5M × 10, a timestamp column", lambda: lw.fit_xy(stamped, y), *plain)
    compare("5M × 10, precise route", lambda: lw.fit_xy(twins, y), "statsmodels", PEERS["statsmodels"](twins, y))
    for name, values in (("x near 0", X[:, 0].copy()), ("x near 2000", x)):
        powers = np.vander(values, 6, increasing=True)[:, 1:]
        compare(
            f"5M rows, `poly(x, 5)`, {name}",
            lambda values=values: lw.fit("y ~ poly(x, 5)", {"x": values, "y": y}),
            "statsmodels",
            PEERS["statsmodels"](powers, y),
        )


def wide():
    X, y = problem(20_000, 1000)
    design, twins = sm.add_constant(X), X.copy()
    twins[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    plain = "our plain fit", lambda: lw.fit_xy(X, y)
    compare("20k × 1000, too collinear for the wide route", lambda: lw.fit_xy(twins, y), *plain)
    theirs = "statsmodels", lambda: sm.OLS(y, design).fit().bse
    compare("20k × 1000 with standard errors", lambda: lw.fit_xy(X, y).stderr, *theirs)


def memory():
    header("Rows × columns", "Peak memory beyond the arrays, imports included")
    for rows, width in ((5_000_000, 10), (1_000_000, 50)):
        arrays = (
            f"import numpy as np; r = np.random.default_rng(0); X, y = r.random(({rows}, {width})), r.random({rows})"
        )
        fit = f"{arrays}; import leastwise as lw; lw.fit_xy(X, y).stderr"
        row(f"{rows:,} × {width:,}", f"{script(fit, runs=1)[1] - script(arrays, runs=1)[1]:,.0f} MB")


def widest():
    header("Rows × columns", "Estimates", "Standard errors", "Peak memory beyond the arrays")
    X, y = problem(10_000, 5000)
    tracemalloc.start()
    start, fit, fitted = time.perf_counter(), lw.fit_xy(X, y), time.perf_counter()
    assert fit.stderr.all()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    row("10,000 × 5,000", duration(fitted - start), duration(time.perf_counter() - fitted), f"{peak:,.0f} MB")


if __name__ == "__main__":
    header("Work", "leastwise", "Beside", "Its time", "Its time ÷ ours")
    narrow()
    wide()
    memory()
    widest()
