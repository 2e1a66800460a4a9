"""A formula on a frame of 5M × 10, and on one of 100 rows, beside the peers.

Arguments choose among the long frames by a word. "small" chooses the frame of 100 rows.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import statsmodels.formula.api as smf

import leastwise as lw
from benchmarks.measuring import best, duration, frame, header, row, times

ROWS, NAMES = 5_000_000, [f"x{k}" for k in range(10)]
FORMULA = f"y ~ {' + '.join(NAMES)}"
SMALL_ROWS = 100
SMALL_FORMULAS = {  # each with statsmodels' way to write it
    "y ~ a + b + c": "y ~ a + b + c",
    "y ~ a + b + region": "y ~ a + b + region",
    "y ~ a + date + month(date)": "y ~ a + I((date - date.min()).dt.days) + C(date.dt.month)",
}


def with_gaps(data):
    """One row in a thousand lacks one of three columns."""
    lots = np.random.default_rng(1).integers(3000, size=ROWS)
    return data.with_columns(
        data[name].clone().scatter(np.flatnonzero(lots == k), None) for k, name in enumerate(NAMES[:3])
    )


def in_chunks(data):
    return pl.concat([piece.select(pl.all() * 1.0) for piece in data.iter_slices(125_000)], rechunk=False)


def polars_ds_fit(data, **options):
    return data.select(polars_ds.lin_reg(*NAMES, target="y", add_bias=True, **options))


def small_frames():
    """With p-values. The contestants take turns, since a machine's speed drifts by more than they differ."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.standard_normal(SMALL_ROWS) for name in "yabc"})
    table["region"] = random.choice(["north", "south", "east", "west"], SMALL_ROWS)
    table["date"] = pd.date_range("2020-01-05", periods=SMALL_ROWS, freq="W")
    in_polars = pl.from_pandas(table)
    header(f"{SMALL_ROWS} rows", "statsmodels", "pandas", "Lead", "polars", "Lead")
    for ours, theirs in SMALL_FORMULAS.items():
        calls = partial(their_p, theirs, table), partial(our_p, ours, table), partial(our_p, ours, in_polars)
        other, *own = np.min([[best(call, 0.15)[0] for call in calls] for _ in range(3)], axis=0)
        row(f"`{ours}`", duration(other), *(cell for each in own for cell in (duration(each), times(other / each))))


def our_p(formula, table):
    return lw.fit(formula, table).p


def their_p(formula, table):
    return smf.ols(formula, table).fit().pvalues


if not sys.argv[1:] or "small" in sys.argv[1:]:
    small_frames()
if sys.argv[1:] == ["small"]:
    sys.exit()

plain = frame(ROWS)
peer = best(partial(polars_ds_fit, plain))[0]
arrays = best(partial(lw.fit_xy, plain.select(NAMES).to_numpy(), plain["y"].to_numpy()))[0]
# Each has the way to make it; then our options, and those of polars-ds, or None to use its time on the plain frame.
FRAMES = {
    "polars": (lambda: plain, {}, None),
    "pandas": (plain.to_pandas, {}, None),
    "An Arrow table": (plain.to_arrow, {}, None),
    "A dict of arrays": (lambda: {column.name: column.to_numpy() for column in plain}, {}, None),
    "polars, 40 chunks": (lambda: in_chunks(plain), {}, {}),
    "polars, float32": (lambda: plain.cast(pl.Float32), {}, {}),
    "polars, 5 columns of integers": (lambda: plain.with_columns((pl.col(NAMES[:5]) * 9 + 60).cast(int)), {}, {}),
    "polars, unused text": (lambda: plain.with_columns(name=pl.format("row {}", pl.row_index())), {}, {}),
    "polars, weights": (lambda: plain.with_columns(w=pl.col("x0").abs() + 1), {"weights": "w"}, None),
    "polars, gaps in 0.1% of rows": (lambda: with_gaps(plain), {}, {"null_policy": "skip"}),
}

print(f"\n`fit_xy` on the same numbers takes {duration(arrays)}.")
header("Frame", "`lw.fit`", "Over `fit_xy`", "polars-ds", "Lead")
for label, (make, ours, theirs) in FRAMES.items():
    if sys.argv[1:] and not any(word in label for word in sys.argv[1:]):
        continue
    data = make()
    seconds = best(partial(lw.fit, FORMULA, data, **ours))[0]
    other = peer if theirs is None else best(partial(polars_ds_fit, data, **theirs))[0]
    row(label, duration(seconds), times(seconds / arrays), duration(other), times(other / seconds))
if not sys.argv[1:]:
    data = plain.to_pandas()
    print(f"\nstatsmodels takes {duration(best(lambda: smf.ols(FORMULA, data).fit())[0])} on the pandas frame.")
