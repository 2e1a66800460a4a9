"""The descents, beside a NumPy loop, SGDRegressor and LSMR."""

import tracemalloc

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import lsmr
from sklearn.linear_model import SGDRegressor

import leastwise as lw
from benchmarks.measuring import best, duration, header, problem, row, times


def dense():
    X, y = problem(1_000_000, 50)
    design, least = np.column_stack([np.ones(len(y)), X]), lw.fit_xy(X, y).loss()

    def loop():
        theta = np.zeros(51)
        for _ in range(20):
            theta -= 1e-4 * (design.T @ (design @ theta - y)) / len(y)

    ours, fit = best(lambda: lw.fit_xy(X, y, method=lw.GradientDescent(1e-4, 10_000)))
    assert fit.descent.steps == 10_000
    theirs = best(loop)[0] * 500
    row(
        "1M × 50, 10,000 textbook steps",
        duration(ours),
        f"NumPy loop, 20 steps scaled: {duration(theirs)}",
        times(theirs / ours),
    )
    (ours, fit), (theirs, model) = (
        best(lambda: lw.fit_xy(X, y, method="sgd")),
        best(lambda: SGDRegressor(random_state=0).fit(X, y)),
    )
    excess = [((predicted - y) ** 2).sum() / 2 / least - 1 for predicted in (fit.predict(X), model.predict(X))]
    row(
        "1M × 50, stochastic",
        f"{duration(ours)}, loss {excess[0]:.0e} above the least",
        f"SGDRegressor: {duration(theirs)}, {excess[1]:.0e} above",
        times(theirs / ours),
    )


def sparse(rows=1_000_000, width=100_000, each=20):
    random = np.random.default_rng(0)
    entries = (
        random.standard_normal(rows * each),
        random.integers(0, width, rows * each, np.int32),
        np.arange(rows + 1, dtype=np.int32) * each,
    )
    X = scipy.sparse.csr_array(entries, (rows, width))
    X.sum_duplicates()
    y = X @ random.standard_normal(width) + random.standard_normal(rows)
    (ours, fit), (theirs, solved) = best(lambda: lw.fit_xy(X, y, False, method="sgd")), best(lambda: lsmr(X, y))
    tracemalloc.start()
    lw.fit_xy(X, y, False, method="sgd")
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    row(
        f"Sparse 1M × 100,000 ({(X.data.nbytes + X.indices.nbytes) / 1e6:.0f} MB)",
        f"{duration(ours)}, loss {fit.loss():.3f}, {peak:.0f} MB more",
        f"lsmr: {duration(theirs)}, loss {solved[3] ** 2 / 2:.3f}",
        times(theirs / ours),
    )


header("Work", "leastwise", "Beside", "Its time ÷ ours")
dense()
sparse()
