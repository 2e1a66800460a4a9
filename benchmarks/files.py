"""Whole processes on files. Needs 8 GB of temporary disk space."""

import tempfile
from pathlib import Path

import polars as pl

from benchmarks.measuring import command, duration, frame, header, row, script, times

PANDAS = """import sys, pandas as pd; from sklearn.linear_model import LinearRegression
d = (pd.read_csv if sys.argv[1].endswith("csv") else pd.read_parquet)(sys.argv[1]); y = d.pop("y")
print(LinearRegression().fit(d, y).coef_)"""
POLARS = """import sys, polars as pl, polars_ds
d = (pl.scan_csv if sys.argv[1].endswith("csv") else pl.scan_parquet)(sys.argv[1])
print(d.select(polars_ds.lin_reg(*(f"x{k}" for k in range(10)), target="y", add_bias=True)).collect())"""
COPY = "import sys, polars as pl; pl.read_csv(sys.argv[1]).write_csv(sys.argv[2])"
STATSMODELS = """import sys, pandas as pd, statsmodels.formula.api as smf
fit = smf.ols("temperature ~ height", pd.read_csv(sys.argv[1])).fit()
print(fit.summary(), fit.predict({"height": [8000]}))"""


def cell(result):
    return f"{duration(result[0])}, {result[1]:,.0f} MB"


with tempfile.TemporaryDirectory() as name:
    folder, data = Path(name), frame(5_000_000).select(pl.all().round(6))
    data.write_csv(folder / "5M.csv")
    data.write_parquet(folder / "5M.parquet")
    data.to_pandas().to_parquet(folder / "5M-by-pandas.parquet")
    header("File", "leastwise", "pandas, scikit-learn", "polars, polars-ds", "Lead over each")
    for path in sorted(folder.iterdir()):
        ours, *others = command("fit", path, "y ~ ."), script(PANDAS, path), script(POLARS, path)
        row(
            f"{path.name}, {path.stat().st_size / 1e6:.0f} MB",
            *map(cell, (ours, *others)),
            ", ".join(times(other[0] / ours[0]) for other in others),
        )

    header("Work", "leastwise")
    model = folder / "model.json"
    row(
        "5M.csv, `--report`",
        cell(command("fit", folder / "5M.csv", "y ~ .", "--save", model, "--report", folder / "r.html", runs=1))
        + f"; the report is {(folder / 'r.html').stat().st_size / 1e6:.2f} MB",
    )
    for suffix in ("csv", "parquet"):
        row(
            f"`predict` 5M.csv to {suffix}",
            cell(command("predict", model, folder / "5M.csv", "-o", folder / f"out.{suffix}", runs=1)),
        )
    row("polars reading and writing 5M.csv", cell(script(COPY, folder / "5M.csv", folder / "out.csv", runs=1)))
    with (folder / "50M.csv").open("wb") as file:
        for copy in range(10):
            data.write_csv(file, include_header=not copy)
    pl.concat([data.lazy()] * 10).sink_parquet(folder / "50M.parquet")
    for suffix in ("csv", "parquet"):
        row(f"50M.{suffix}", cell(command("fit", folder / f"50M.{suffix}", "y ~ .", runs=1)))

altitude = Path(__file__).parent.parent / "examples" / "altitude.csv"
theirs = script(STATSMODELS, altitude, runs=7)[0]
header("Command", "leastwise", "A pandas and statsmodels script", "Share of its time")
for label, arguments in (
    ("The altitude example", ("fit", altitude, "temperature ~ height", "--at", "height=8000")),
    ("`--help`", ("--help",)),
):
    ours = command(*arguments, runs=7)[0]
    row(label, duration(ours), duration(theirs), f"{ours / theirs:.2f}")
