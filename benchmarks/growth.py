"""Time and memory of the command at the usual size, and at ten times one dimension."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import command, duration, frame, header, row

MILLION = 10**6


def saved(table, folder):
    table.write_parquet(path := folder / "data.parquet")
    return path


def codes(count, rows=MILLION):
    return np.random.default_rng(0).integers(0, count, rows)


def rows(factor, folder):
    return saved(frame(factor * MILLION), folder), "y ~ .", "--diagnose"


def clusters(factor, folder):
    table = frame(factor * MILLION).with_columns(firm=codes(factor * 100_000, factor * MILLION))
    return saved(table, folder), "y ~ .", "--cluster", "firm"


def files(factor, folder):
    for k, part in enumerate(frame(factor * 100_000).select(pl.all().round(6)).iter_slices(1000)):
        part.write_csv(folder / f"{k}.csv")
    return folder, "y ~ ."


def draws(factor, folder):
    table = frame(100_000, 3).with_columns(state=codes(50, 100_000))
    return saved(table, folder), "y ~ .", "--cluster", "state", "--bootstrap", factor * 100_000


def cohorts(factor, folder):
    unit, time = np.divmod(np.arange(300_000), 30)
    table = frame(300_000, 1).with_columns(unit=unit, time=time, start=30 - unit % (2 * factor + 1))
    return saved(table, folder), "y ~ sunab(start, time) | unit + time", "--cluster", "unit"


def backtest(factor, folder):
    table = frame(factor * 1000, 1).select(pl.col("y").cum_sum(), t=pl.row_index())
    return saved(table, folder), "y ~ t", "--time", "t", "--forecast", 12, "--backtest"


def pooled_levels(factor, folder):
    levels = np.where(np.arange(MILLION) % 2, codes(20), codes(factor * 20_000))
    table = frame(MILLION, 3).with_columns(shop="shop " + pl.Series(levels).cast(str))
    return saved(table, folder), "y ~ .", "--pool", 100


WORK = {
    "`--diagnose` on 1M rows": rows,
    "100,000 clusters of 10 rows": clusters,
    "100 files of 1,000 rows": files,
    "100,000 bootstrap draws of 50 clusters": draws,
    "2 cohorts in 30 periods": cohorts,
    "a backtest of 1,000 rows, from 12 origins": backtest,
    "20,000 levels to pool in 1M rows": pooled_levels,
}

header("The usual size", "Time and memory", "At ten times")
for name, arguments in WORK.items():
    cells = []
    for factor in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            seconds, peak = command("fit", *arguments(factor, Path(folder)), runs=1)
        cells.append(f"{duration(seconds)}, {peak:.0f} MB")
    row(name, *cells)
