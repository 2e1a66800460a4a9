"""Fits by group and in windows."""

import sys
from functools import partial

import numpy as np
import polars as pl
import polars_ds as pds
import polars_ols  # noqa: F401 (adds the namespace least_squares)

import leastwise as lw
from benchmarks.measuring import best, duration, frame, header, row, script, times

NAMES = ["x0", "x1", "x2"]
FORMULA = "y ~ x0 + x1 + x2"

# The rows come in batches, so the peak is that of the groups.
STREAMED = f"""import sys, numpy as np, polars as pl, leastwise as lw
groups, random = int(sys.argv[1]), np.random.default_rng(0)
values = pl.DataFrame(random.standard_normal((500_000, 4)), schema={[*NAMES, "y"]})
batches = (values.with_columns(g=random.integers(0, groups, len(values))) for _ in range(groups // 10_000))
lw.fit_by("{FORMULA}", batches, "g").table()"""


def grouped(rows, groups):
    return frame(rows, 3).with_columns(g=np.random.default_rng(1).integers(0, groups, rows))


def whole_table(data, **options):
    return len(lw.fit_by(FORMULA, data, "g", **options).table())


def summaries():
    data = grouped(5_000_000, 100_000)
    header("100,000 groups in 5M × 3", "Time", "Against leastwise")
    ours = best(partial(whole_table, data))[0]
    contestants = {
        "leastwise, with HC1 errors": partial(whole_table, data, errors="hc1"),
        "polars-ds `lin_reg`, estimates only": lambda: data.group_by("g").agg(
            pds.lin_reg(*NAMES, target="y", add_bias=True)
        ),
        "polars-ds `lin_reg_report`": lambda: data.group_by("g").agg(
            pds.lin_reg_report(*NAMES, target="y", add_bias=True)
        ),
    }
    row("leastwise, the whole table", duration(ours), "")
    for name, work in contestants.items():
        row(name, duration(seconds := best(work, 0)[0]), times(seconds / ours))


def stages():
    data = grouped(500_000, 2_000).with_columns(crossing=np.random.default_rng(2).integers(0, 50, 500_000))
    data = data.with_columns(nested=50 * pl.col("g") + pl.col("crossing"))
    header("2,000 groups in 500k × 3", "Time", "Over the plain fits")
    row("plain", duration(plain := best(partial(whole_table, data))[0]), "")
    for name, options in {
        "clusters that cross the groups": {"cluster": "crossing"},
        "clusters within the groups": {"cluster": "nested"},
        "clusters, CR2": {"cluster": "crossing", "errors": "cr2"},
        "ridge, α given": {"method": lw.Ridge(0.1)},
        "ridge, α by cross-validation": {"method": "ridge"},
        "lasso, α given": {"method": lw.Lasso(0.01)},
    }.items():
        row(name, duration(seconds := best(partial(whole_table, data, **options))[0]), times(seconds / plain))


def in_windows():
    data = frame(1_000_000, 3)
    header("Window, on 1M × 3", "leastwise", "polars-ds", "polars-ols")
    for size in (25, 250, 25_000):
        contestants = (
            lambda size=size: lw.rolling(FORMULA, data, size),
            lambda size=size: data.select(pds.rolling_lin_reg(*NAMES, target="y", window_size=size, add_bias=True)),
            lambda size=size: data.select(
                pl.col("y").least_squares.rolling_ols(*NAMES, window_size=size, add_intercept=True, mode="coefficients")
            ),
        )
        row(f"{size:,}", *(duration(best(work, 0)[0]) for work in contestants))


def growth():
    header("Groups", "In 5M rows", "With 10 rows each")
    for groups in (100_000, 1_000_000):
        tables = (grouped(rows, groups) for rows in (5_000_000, 10 * groups))
        row(f"{groups:,}", *(duration(best(partial(whole_table, data))[0]) for data in tables))


def streamed():
    header("Groups of 50 rows, streamed", "Whole process", "Peak memory")
    for groups in (100_000, 1_000_000):
        seconds, peak = script(STREAMED, groups, runs=1)
        row(f"{groups:,}", duration(seconds), f"{peak:,.0f} MB")


if __name__ == "__main__":
    for part in (summaries, stages, in_windows, growth, streamed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
