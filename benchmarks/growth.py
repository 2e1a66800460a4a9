"""Time and memory at ten times the rows, clusters and files."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import command, duration, frame, header, row

header("Work", "Usual", "Ten times")
with tempfile.TemporaryDirectory() as name:
    cells = {"`--diagnose`, 1M rows": [], "100,000 clusters in 1M rows": [], "100 files of 1,000 rows": []}
    for factor in (1, 10):
        path, folder, rows = Path(name, f"{factor}.parquet"), Path(name, str(factor)), factor * 10**6
        data = frame(rows).with_columns(firm=np.random.default_rng(0).integers(0, rows // 10, rows))
        data.write_parquet(path)
        folder.mkdir()
        for k in range(100 * factor):
            data.slice(1000 * k, 1000).select(pl.all().round(6)).write_csv(folder / f"{k}.csv")
        lines = [(path, "y ~ . - firm", "--diagnose"), (path, "y ~ .", "--cluster", "firm"), (folder, "y ~ .")]
        for results, line in zip(cells.values(), lines, strict=True):
            seconds, peak = command("fit", *line, runs=1)
            results.append(f"{duration(seconds)}, {peak:.0f} MB")
    for work, results in cells.items():
        row(work, *results)
