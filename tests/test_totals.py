"""A total is found in any order and container, and a row that only happens to add up is data."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw
from leastwise.data import summaries


def towns(count=20, seed=0):
    random = np.random.default_rng(seed)
    names = ["".join(random.choice(list("bdfgklmnprstv"), 6)).title() for _ in range(count)]
    return pl.DataFrame({"name": names, "x": random.integers(20, 900, count), "y": random.integers(100, 8000, count)})


def total(rows, name="Total"):
    return rows.select(pl.lit(name, pl.String).alias("name"), pl.col("x", "y").sum())


def with_total(rows, at, name="Total"):
    return pl.concat([rows[:at], total(rows, name), rows[at:]])


def as_text(frame):
    return io.StringIO(frame.write_csv())


def parquet(frame, folder):
    frame.write_parquet(folder / "all.parquet")
    return folder / "all.parquet"


def files(frame, folder):
    for k, part in enumerate(frame.iter_slices(8)):
        part.write_csv(folder / f"part-{k}.csv")
    return folder


def dask_frame(frame, _):
    return pytest.importorskip("dask.dataframe").from_pandas(frame.to_pandas(), npartitions=3)


WHOLE = {
    "text": lambda frame, _: as_text(frame),
    "polars": lambda frame, _: frame,
    "lazy": lambda frame, _: frame.lazy(),
    "pandas": lambda frame, _: frame.to_pandas(),
    "parquet": parquet,
}
IN_PIECES = {"stream": lambda frame, _: frame.iter_slices(8), "folder": files, "dask": dask_frame}
TOWNS = towns()


def is_fit_of(fit, rows):
    return fit.n == len(rows) and np.allclose(fit.coef, lw.fit_xy(rows["x"], rows["y"]).coef, rtol=1e-13, atol=0)


@pytest.mark.parametrize("container", WHOLE)
@pytest.mark.parametrize("at", [0, 7, 20])
@pytest.mark.parametrize("name", ["Total", None])
def test_a_marked_total_is_left_out_wherever_it_stands(container, at, name, tmp_path):
    fit = lw.fit("y ~ x", WHOLE[container](with_total(TOWNS, at, name), tmp_path))
    assert is_fit_of(fit, TOWNS)
    assert "1 total or summary row" in " ".join(fit.notes)


@pytest.mark.parametrize("container", WHOLE | IN_PIECES)
@pytest.mark.parametrize("at", [0, 11, 20])
def test_an_unmarked_total_is_refused_and_the_option_settles_it(container, at, tmp_path):
    def fit(**options):
        return lw.fit("y ~ x", (WHOLE | IN_PIECES)[container](with_total(TOWNS, at, "Kingdom"), tmp_path), **options)

    with pytest.raises(lw.LeastwiseError, match=r"total.*--summary-rows"):
        fit()
    assert is_fit_of(fit(summary_rows="skip"), TOWNS)
    assert fit(summary_rows="keep").n == 21


@pytest.mark.parametrize("container", ["text", "polars", "folder"])
def test_a_total_over_subtotals(container, tmp_path):
    table = pl.concat([total(TOWNS, "Nation"), total(TOWNS[:9], "North"), total(TOWNS[9:], "South"), TOWNS])
    make = (WHOLE | IN_PIECES)[container]
    with pytest.raises(lw.LeastwiseError, match="total"):
        lw.fit("y ~ x", make(table, tmp_path))
    assert is_fit_of(lw.fit("y ~ x", make(table, tmp_path), summary_rows="skip"), TOWNS)


@pytest.mark.parametrize("container", ["text", "polars"])
def test_labelled_subtotals_in_any_order(container):
    sums = [total(TOWNS), total(TOWNS[:9], "North total"), total(TOWNS[9:], "South total")]
    assert is_fit_of(lw.fit("y ~ x", WHOLE[container](pl.concat([*sums, TOWNS]).sort("name"), None)), TOWNS)


@pytest.mark.parametrize("container", ["text", "parquet"])
def test_a_total_early_in_many_batches(container, small_batches, tmp_path):
    rows = towns(700)
    with pytest.raises(lw.LeastwiseError, match=r"(line 5|row 4) .*total"):
        lw.fit("y ~ x", WHOLE[container](with_total(rows, 3), tmp_path))
    assert is_fit_of(lw.fit("y ~ x", WHOLE[container](with_total(rows, 3), tmp_path), summary_rows="skip"), rows)


def test_the_margins_of_a_pandas_table():
    frame = TOWNS.to_pandas().set_index("name").astype(float)
    assert is_fit_of(lw.fit("y ~ x", pd.concat([frame, frame.mean().to_frame("Average").T]).rename_axis("name")), TOWNS)


def test_a_filter_may_leave_out_a_doubtful_row():
    assert is_fit_of(lw.fit("y ~ x", with_total(TOWNS, 3, "Kingdom"), where="name != 'Kingdom'"), TOWNS)


STANDARDS = [
    [0, 1, 2, 3, 4, 10],
    [1, 2, 3, 4, 10, 20, 40, 80],
    [1, 2, 3, 6],
    [0, 5, 10, 15, 20, 50, 100],
    [0.5, 1.5, 3, 5, 10, 30, 50, 100],
    [0, 0.1, 0.2, 0.3, 0.4, 1],
    [10, 20, 30, 40, 100, 200],
    [1, 1, 2, 2, 4, 4, 14],
    [0, 25, 50, 75, 100, 250, 500, 1000, 2000],
    [1000 / 2**k for k in range(14)],
]


@pytest.mark.parametrize("standards", STANDARDS)
def test_usual_series_of_standards_are_data(standards):
    random = np.random.default_rng(len(standards))
    for noise in (0, 1e-4, 1e-2):
        for order in (np.array, np.flip, random.permutation):
            x = order(standards).astype(float)
            y = (random.uniform(0.01, 900) * x * random.normal(1, noise, len(x))).round(4)
            table = pl.DataFrame({"id": [f"Std{k}" for k in range(len(x))], "x": x, "y": y})
            for data in (as_text(table), as_text(table.drop("id")), table.drop("id")):
                assert lw.fit("y ~ x", data).n == len(x)


def test_clean_tables_lose_no_row_and_are_seldom_cautioned():
    random, cautioned = np.random.default_rng(3), 0
    makers = [
        lambda n: random.integers(0, 9, n),
        lambda n: random.normal(0, 10, n).round(1),
        lambda n: random.lognormal(3, 2, n).round(),
        lambda n: random.pareto(1, n).round(2),
    ]
    for seed in range(100):
        n = random.integers(4, 40)
        table = towns(n, seed).with_columns(**{name: makers[random.integers(4)](n) for name in "xy"})
        fit = lw.fit("y ~ x", as_text(table) if seed % 2 else table)
        assert fit.n == n
        cautioned += "--summary-rows" in " ".join(fit.notes)
    assert cautioned <= 1


def test_rows_that_are_like_their_neighbours_are_not_each_tried_as_a_subtotal(monkeypatch):
    tried, chance = [], summaries.chance
    monkeypatch.setattr(summaries, "chance", lambda *arguments: tried.append(1) or chance(*arguments))
    a, b, y = np.random.default_rng(0).normal(size=(3, 4000))
    assert lw.fit("y ~ a + b", {"a": 1.7e9 + 1000 * a, "b": 1.7e9 + 1000 * b, "y": y}).n == 4000
    assert len(tried) < 50
