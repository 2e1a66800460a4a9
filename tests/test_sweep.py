"""Long tables of plain numbers are fitted in one sweep, with all that the pass by blocks would have found."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from truth import digits, exact_fit

import leastwise as lw
from leastwise.design.tables import TableReader
from leastwise.moments import sweep
from leastwise.opening import open_table
from leastwise.pipeline import pose

pytestmark = pytest.mark.skipif(lw.kernel_name() == "numpy", reason="the sweep is the C kernel's")

ROWS = 9000
FORMULA = "y ~ a + b + c"


@pytest.fixture
def sweeps(monkeypatch):
    """Makes every table long. For each sweep, whether it served."""
    for name in ("frames.MANY_CELLS", "files.MANY_CELLS"):
        monkeypatch.setattr(f"leastwise.data.{name}", 1)
    monkeypatch.setattr("leastwise.data.in_place._STRETCH", 1100)
    monkeypatch.setattr("leastwise.data.in_place._SHORTEST_CHUNK", 500)
    monkeypatch.setattr("leastwise.data.batch.BATCH_CELLS", 10_000)
    served, sweeps = [], sweep.sweeps

    def recording(*arguments):
        served.append(False)
        yield from sweeps(*arguments)
        served[-1] = True  # reached only if no sweep gave up

    monkeypatch.setattr(sweep, "sweeps", recording)
    return served


def by_blocks(work):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TableReader, "can_sweep", lambda *_: False)
        return work()


def table(seed=0, rows=ROWS):
    random = np.random.default_rng(seed)
    a, b = 1.7e9 + random.normal(size=rows), random.normal(size=rows).astype(np.float32)
    c, w = random.integers(-3, 100, rows).astype(np.int16), random.integers(1, 50, rows) / 7
    y = (a - 1.7e9) + b + c / 50 + random.normal(size=rows)
    return pl.DataFrame({"a": a, "b": b, "c": c, "w": w, "y": y, "name": [f"shop {k}" for k in range(rows)]})


def changed(data, name, rows, value):
    return data.with_columns(data[name].clone().scatter(rows, value))


def with_gaps(data, seed):
    random = np.random.default_rng(seed)
    for name, value in (("a", None), ("b", float("nan")), ("c", None), ("w", 0.0), ("w", None), ("y", None)):
        data = changed(data, name, np.unique(random.integers(len(data), size=4**seed)), value)
    return data


def in_chunks(data):
    return pl.concat([piece.select(pl.all().gather(range(len(piece)))) for piece in data.iter_slices(1777)])


def as_parquet(data, folder):
    data.write_parquet(folder / "data.parquet", row_group_size=2000)
    return folder / "data.parquet"


CONTAINERS = {
    "polars": lambda data, _: data,
    "chunks": lambda data, _: in_chunks(data),
    "pandas": lambda data, _: data.to_pandas(),
    "pandas on Arrow": lambda data, _: data.to_pandas(use_pyarrow_extension_array=True),
    "pandas with masks": lambda data, _: data.to_pandas().astype({"a": "Float64", "c": "Int16"}),
    "arrow": lambda data, _: in_chunks(data).to_arrow(),
    "records": lambda data, _: data.to_pandas().to_records(index=False),
    "parquet": as_parquet,
}


def words(fit):
    """Of its notes, which list the columns with gaps in the order in which they were met."""
    return sorted(re.findall(r"\w+", " ".join(fit.notes)))


def first_pass(formula, data, **options):
    return pose(*open_table(formula, data, options))[0].tally


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("seed", "container"), list(enumerate(CONTAINERS)))
def test_it_finds_what_the_blocks_do(sweeps, tmp_path, seed, container, weights):
    data = CONTAINERS[container](with_gaps(table(seed), seed % 5), tmp_path)
    found = first_pass(FORMULA, data, weights=weights)
    assert sweeps == [True]
    expected = by_blocks(lambda: first_pass(FORMULA, data, weights=weights))
    for name, profile in expected.census.profiles.items():
        assert found.census.profiles[name].mean == pytest.approx(profile.mean, rel=1e-12)
        found.census.profiles[name] = found.census.profiles[name]._replace(mean=profile.mean)
    assert found.census == expected.census
    assert found.moments.rounding.tolist() == expected.moments.rounding.tolist()
    assert found.moments.log_weights == pytest.approx(expected.moments.log_weights, rel=1e-13)
    fit, other = lw.fit(FORMULA, data, weights=weights), by_blocks(lambda: lw.fit(FORMULA, data, weights=weights))
    assert (fit.coef.tolist(), fit.n, words(fit)) == (other.coef.tolist(), other.n, words(other))


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_rational_arithmetic(sweeps, passes, seed):
    data = with_gaps(table(seed, 2600), seed)
    if seed:  # so that the shift guessed from the sample is not exact, if the sample lacks this row
        data = changed(data, "a", [1001 + seed], 3.3)
    fit = lw.fit(FORMULA, in_chunks(data), weights="w")
    assert (sweeps, passes) == ([True], ["fast"])
    kept = data.fill_nan(None).drop_nulls().filter(pl.col("w") > 0)
    truth = exact_fit([kept[name].to_list() for name in "abc"], kept["y"].to_list(), kept["w"].to_list())
    assert min(digits(fit.coef, truth.coef), digits(fit.stderr, truth.stderr)) >= fit.digits == 15


def test_whole_numbers_in_doubles_count_as_exact(sweeps):
    data = table().with_columns(pl.col("c").cast(float), d=pl.col("c") + 0.0, e=pl.col("c") * 2.0**50)
    rounding = first_pass("y ~ c + d + e", changed(data, "d", [4321], 0.5)).moments.rounding
    assert (sweeps, rounding[1:4].tolist()) == ([True], [0, 2.0**-53, 2.0**-53])


def test_integers_too_long_for_a_double_keep_their_digits(sweeps):
    data = changed(table().with_columns(pl.col("c").cast(int)), "c", [4321], 2**53 + 1)
    assert lw.fit(FORMULA, data).coef.tolist() == by_blocks(lambda: lw.fit(FORMULA, data)).coef.tolist()
    assert sweeps == [False]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("a", np.inf, "'a' is infinite on row 4322"), ("w", -1.0, "row 4322 is negative"), ("w", np.inf, "row 4322")],
)
@pytest.mark.parametrize("rows", [[4321], range(4321, ROWS)])
def test_the_first_bad_value_is_refused(sweeps, name, value, message, rows):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(FORMULA, changed(table(), name, list(rows), value), weights="w")


@pytest.mark.parametrize("container", ["polars", "pandas", "parquet"])
@pytest.mark.parametrize("label", ["Total", "shop 9"])
def test_a_total_is_found(sweeps, tmp_path, container, label):
    rows = with_gaps(table(), 1).with_columns(pl.col("a") - 1.7e9 + 9, pl.col("b", "c").cast(float) + 9).fill_nan(None)
    data = pl.concat([rows, rows.sum().with_columns(name=pl.lit(label))])
    data = CONTAINERS[container](data, tmp_path)
    fit, expected = lw.fit(FORMULA, data), by_blocks(lambda: lw.fit(FORMULA, data))
    assert (sweeps, fit.n, words(fit)) == ([label != "Total"], expected.n, words(expected))
    assert any("total" in note for note in fit.notes) == (label == "Total")


def test_a_total_with_no_name_is_refused(sweeps):
    rows = table().select(pl.col("a") - 1.7e9 + 9, pl.col("b", "c", "y").cast(float) + 9)
    with pytest.raises(lw.LeastwiseError, match="row 5001 may be an observation, or a total"):
        lw.fit(FORMULA, pl.concat([rows[:5000], rows.sum(), rows[5000:]]))


def test_codes_and_uneven_spread_get_their_cautions(sweeps):
    data = table().with_columns(pl.col("y") * pl.col("b") ** 2)
    data = changed(changed(data, "c", [5, 4000, 8000], -999), "y", [8000], None)
    notes = " ".join(lw.fit(FORMULA, data).notes)
    assert "-999 was fitted as a number on 2 rows" in notes
    assert "hc3" in notes
    assert lw.fit(FORMULA, data, missing="-999").n == ROWS - 3
    assert sweeps == [True, True]


def test_a_lone_predictor_is_still_a_time(sweeps):
    noise = np.random.default_rng(0).normal(size=ROWS).cumsum()
    data = pd.DataFrame({"t": np.arange(ROWS) + 5, "y": noise}).sample(frac=1, random_state=0)
    data.loc[[7, ROWS - 1], "y"] = np.nan
    found, expected = lw.fit("y ~ t", data), by_blocks(lambda: lw.fit("y ~ t", data))
    assert sweeps == [True]
    assert str(found.forecast(3)) == str(expected.forecast(3))


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ a:b", {}), ("y ~ C(c)", {}), ("y ~ b + offset(c)", {}), ("y ~ b + c", {"where": "c > 9"})],
)
def test_other_models_go_by_blocks(sweeps, formula, options):
    lw.fit(formula, table(), **options)
    assert not sweeps
