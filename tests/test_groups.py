"""A group's fit is a fresh fit of its rows, whichever route made it."""

import json

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from truth import digits, exact_fit, hard_tables

import leastwise as lw
from leastwise.many import kernel

needs_kernel = pytest.mark.skipif(not kernel.is_available(), reason="the batched kernel is not built")


def shops(rows=120, seed=0):
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, rows))
    return pl.DataFrame(
        {
            "shop": random.choice(["north", "south", "east"], rows),
            "kind": random.choice(list("abc"), rows),
            "week": random.integers(0, 8, rows),
            "w": random.random(rows) + 0.1,
            "x": x,
            "z": z,
            "y": 1 + 2 * x + noise * (1 + z**2),
        }
    )


def assert_fresh(fits, formula, data, rtol=1e-12, **options):
    """Both the table, which the kernel makes, and each whole fit, which the pipeline makes."""
    table, predictions = fits.table(), np.full(len(data), np.nan)
    (by,) = fits.by
    for key, fit in fits.items():
        own = (data[by] == key).to_numpy()
        fresh, rows = lw.fit(formula, data.filter(own), **options), table.filter(pl.col(by) == key)
        assert (fit.names, fit.n, fit.n_skipped, fit.df_resid) == (
            fresh.names,
            fresh.n,
            fresh.n_skipped,
            fresh.df_resid,
        )
        for name in ("coef", "stderr", "sigma", "r2", "f", "loglik"):
            assert_allclose(getattr(fit, name), getattr(fresh, name), rtol, 1e-13 * (name != "coef"), err_msg=name)
        is_its_own = rows["name"].is_in(fresh.names)
        assert rows.filter(~is_its_own)["estimate"].is_nan().all()
        rows, expected = rows.filter(is_its_own).sort("name"), fresh.table().sort("name")
        for name in ("estimate", "stderr", "t", "p", "low", "high"):
            assert_allclose(rows[name], expected[name], 100 * rtol, 1e-13 * (name != "estimate"), err_msg=name)
        predictions[own] = fresh.predict(data.filter(own))
    assert_allclose(fits.predict(data), predictions, rtol, 1e-14)


@pytest.fixture
def one_by_one(monkeypatch):
    """The sizes of the groups that left the kernel."""
    from leastwise.many import grouped

    sizes, fit = [], grouped.fit_separately
    monkeypatch.setattr(
        grouped, "fit_separately", lambda block, rows, *rest: sizes.append(len(rows)) or fit(block, rows, *rest)
    )
    return sizes


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", hard_tables())
def test_hard_tables_keep_their_digits(name, weighted):
    X, y = hard_tables()[name]
    groups, w = np.arange(60) % 3, 1 + np.arange(60) / 7
    columns = {f"x{k}": column for k, column in enumerate(X.T)}
    data = columns | {"y": y, "g": groups, "w": w}
    fits = lw.fit_by("y ~ " + " + ".join(columns), data, "g", weights="w" if weighted else None)
    for group in range(3):
        own = groups == group
        truth = exact_fit(X[own].T, y[own], w[own] if weighted else None)
        assert min(digits(fits.coef[group], truth.coef), digits(fits[group].coef, truth.coef)) >= 15
        assert min(digits(fits.stderr[group], truth.stderr), digits(fits[group].stderr, truth.stderr)) >= 14.5


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ x + z - 1", {"weights": "w"}),
        ("y ~ 1", {}),
        ("y ~ 0 + kind + x", {}),
        ("y ~ poly(x, 3) + x:z + kind", {"errors": "hc0"}),
        ("y ~ x - 1", {"errors": "hc1"}),
        ("y ~ x * kind", {"errors": "hc2", "weights": "w"}),
        ("y ~ x + I(2 * x) + z", {"errors": "hc3", "weights": "w"}),
        ("y ~ x", {"cluster": "week"}),
        ("y ~ x", {"lags": 2}),
        ("y ~ x | week", {}),
        ("y ~ 1 | x ~ z + w", {}),
        ("y ~ x + z", {"method": "gd"}),
    ],
    ids=str,
)
def test_each_group_equals_a_fresh_fit(formula, options):
    data = shops()
    fits = lw.fit_by(formula, data, "shop", **options)
    assert list(fits) == ["east", "north", "south"]
    assert_fresh(fits, formula, data, **options)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from(["y ~ a + b", "y ~ a + b - 1", "y ~ a * k", "y ~ k + a + I(a^2)"]))
def test_tiny_and_degenerate_groups(seed, formula):
    random = np.random.default_rng(seed)
    a, b, y = random.integers(0, 3, (3, 24)) * random.choice([1, 0.25, 1e6]) + random.choice([0, 1000])
    data = pl.DataFrame({"g": random.integers(0, 5, 24), "k": random.choice(list("pqr"), 24), "a": a, "b": b, "y": y})
    assert_fresh(lw.fit_by(formula, data, "g"), formula, data)


@needs_kernel
def test_common_degeneracies_stay_in_the_kernel(one_by_one, passes):
    x = np.array([0.3, 1.7, 2.2, 0.9, 5.1, 4.4])
    groups = {
        "one row": (x[:1], x[:1], x[:1]),
        "as many rows as columns": (x[:3], x[3:], x[:3] ** 2),
        "constant": (x, 0 * x + 0.1, x**2),
        "dependent": (x, 0.7 * x + 3, x**2),
        "perfect": (x, x**2, 100 + 0.1 * x),
        "flat": (x, x**2, 0 * x + 7.7),
        "timestamp": (1.7e12 + np.arange(6), x, x**2),
    }
    data = pl.concat(
        pl.DataFrame({"a": a, "b": b, "y": y}).with_columns(g=pl.lit(g)) for g, (a, b, y) in groups.items()
    )
    fits = lw.fit_by("y ~ a + b", data, "g")
    assert one_by_one == passes == []
    assert (fits.n_groups, fits.n_undefined) == (7, 3)
    assert_fresh(fits, "y ~ a + b", data)


@needs_kernel
def test_only_the_hard_group_takes_the_precise_route(one_by_one):
    data = shops().with_columns(z=pl.when(shop="south").then(pl.col("x") + 1e-11 * pl.col("z")).otherwise("z"))
    fits = lw.fit_by("y ~ x + z", data.iter_slices(50), "shop")
    south = data.filter(shop="south")
    assert one_by_one == [len(south)]
    assert digits(fits.coef[2], exact_fit([south["x"], south["z"]], south["y"]).coef) >= 15


def test_one_singular_group_does_not_end_the_run():
    """lme4 377."""
    data = {
        "g": ["ok"] * 4 + ["singular"] * 3 + ["empty"] * 2 + [None],
        "x": [1, 2, 3, 4, 5, 5, 5, 1, 2, 3],
        "y": [1, 3, 2, None, 1, 2, 3, None, None, 1],
    }
    fits = lw.fit_by("y ~ x", data, "g")
    assert_array_equal(fits.coef, [[np.nan, np.nan], [1, 0.5], [2, np.nan]])
    assert (list(fits), list(fits.failures), fits.n_undefined, fits["ok"].n_skipped) == (
        ["ok", "singular"],
        ["empty"],
        2,
        1,
    )
    assert "In 1 of 3 groups (g = empty), there is no fit" in fits.notes[-2]
    assert "In 1 of 3 groups (g = singular), some estimates are undefined" in fits.notes[-1]
    assert_array_equal(fits.predict({"g": ["singular", "singular", "empty"], "x": [5, 6, 1]}), [2, np.nan, np.nan])
    with pytest.raises(lw.LeastwiseError, match=r"no fit for 'empty'. It has no usable rows"):
        fits["empty"]


@pytest.mark.parametrize("options", [{"errors": "hc3"}, {"cluster": "c"}], ids=str)
def test_errors_that_one_group_cannot_have_leave_its_estimates(options):
    data = {
        "g": [1] * 4 + [2] * 4,
        "c": [1, 2, 3, 4, 1, 1, 1, 1],
        "x": [1, 2, 3, 5, 0, 0, 0, 1],
        "y": [1, 3, 2, 4, 1, 2, 3, 9],
    }
    fits = lw.fit_by("y ~ x", data, "g", **options)
    assert fits.coef[1].tolist() == [2, 7]
    assert np.isnan(fits.stderr).tolist() == [[False, False], [True, True]]
    assert "standard errors are undefined" in fits[2].notes[-1]
    assert "(g = 2), some standard errors" in fits.notes[-1]


def test_a_group_without_the_baseline_is_coded_as_a_fresh_fit():
    data = shops().filter((pl.col("shop") != "north") | (pl.col("kind") != "a"))
    fits = lw.fit_by("y ~ x * kind", data, "shop")
    assert fits["north"].names == ["Intercept", "x", "kind[c]", "x:kind[c]"]
    assert_fresh(fits, "y ~ x * kind", data)
    assert np.isnan(fits.predict({"shop": ["north", "east"], "x": [1, 1], "kind": ["a", "a"]})).tolist() == [
        True,
        False,
    ]
    assert "In 1 group a category's baseline has no rows" in fits.notes[-1]


@pytest.mark.parametrize("options", [{}, {"errors": "hc1"}, {"cluster": "week"}], ids=str)
@pytest.mark.parametrize("kind", ["batches", "files", "dask"])
def test_every_source_agrees(kind, options, write):
    data = shops(300).sort("kind", descending=True).with_columns(pl.col("x") + 1e9)  # levels appear late
    data = data.with_columns(data["y"].scatter(range(40), None))
    sources = {
        "batches": lambda: data.iter_slices(37),
        "files": lambda: [write(part.write_csv(), f"{k}.csv") for k, part in enumerate(data.iter_slices(100))],
        "dask": lambda: dd.from_pandas(data.to_pandas(), npartitions=10),
    }
    fits = lw.fit_by("y ~ x + kind", sources[kind](), "shop", weights="w", **options)
    assert_fresh(fits, "y ~ x + kind", data, weights="w", **options)


def test_without_a_compiler(monkeypatch, tmp_path):
    data = shops()
    fast = lw.fit_by("y ~ x + kind", data, "shop", errors="hc1")
    fast.save(tmp_path / "fits.json")
    intervals = fast.predict_interval(data)
    monkeypatch.setenv("LEASTWISE_KERNEL", "numpy")
    for slow in (lw.fit_by("y ~ x + kind", data, "shop", errors="hc1"), lw.load(tmp_path / "fits.json")):
        assert_allclose(slow.coef, fast.coef, 1e-15)
        assert_allclose(slow.stderr, fast.stderr, 1e-13)
        assert_allclose(slow.predict_interval(data), intervals, 1e-11)


@needs_kernel
def test_many_groups_on_threads():
    random = np.random.default_rng(0)
    g, x = random.permutation(np.arange(400_000) % 50_000), random.normal(size=400_000)
    noise = random.normal(size=400_000)
    fits = lw.fit_by("y ~ x", pl.DataFrame({"g": g * 10**12, "x": x, "y": g * x + noise}).iter_slices(150_000), "g")
    x = x - (np.bincount(g, x) / 8)[g]
    assert_allclose(fits.coef[:, 1], np.arange(50_000) + np.bincount(g, x * noise) / np.bincount(g, x * x), 1e-9)


@pytest.mark.parametrize("options", [{}, {"lags": 1}], ids=str)
def test_terms_filters_and_weighted_intervals(options):
    data = shops().with_columns(t=pl.int_range(pl.len()).over("shop"), y=pl.col("y").exp())
    formula, options = (
        "log(y) ~ log(w) + lag(x) + offset(z)",
        options | {"weights": "w", "time": "t", "where": "week > 0"},
    )
    fits, own = lw.fit_by(formula, data, "shop", **options), (data["shop"] == "north").to_numpy()
    fresh = lw.fit(formula, data.filter(own), **options)
    assert_allclose(fits["north"].table()[:, 1:], fresh.table()[:, 1:], 1e-11)
    expected = fresh.predict_interval(data.filter(own), back="median")
    assert_allclose(fits.predict_interval(data, back="median")[own], expected, 1e-11)
    inputs = [
        [(v.low, v.high, v.mean) for v in fit.estimate.design.variables.values()] for fit in (fits["north"], fresh)
    ]
    assert_allclose(*inputs, 1e-13)


def test_keys(write):
    path = write(
        "year,shop,x,y\n"
        + "".join(f"{year},{shop},{x},{x * year}\n" for year in (10, 9) for shop in "ba" for x in (1, 2))
    )
    fits = lw.fit_by("y ~ x", path, ["year", "shop"])
    assert list(fits) == [(9, "a"), (9, "b"), (10, "a"), (10, "b")]
    assert fits["10", "a"].coef[1] == fits[10.0, "b"].coef[1] == 10
    assert (9, "a") in fits and (8, "a") not in fits and 9 not in fits and (None, "a") not in fits
    with pytest.raises(KeyError, match=r"no group '9, c'. Did you mean"):
        fits[9, "c"]
    assert list(lw.fit_by("y ~ 1", {"g": ["10", "9"], "y": [1, 2]}, "g")) == ["9", "10"]  # text, by value
    ordered = shops().with_columns(name=pl.col("kind").cast(pl.Enum(list("cab"))))
    assert lw.fit_by("y ~ 1", ordered, "name").table()["by_name"].to_list() == list("cab")


@pytest.mark.parametrize("options", [{}, {"errors": "hc2"}, {"cluster": "week"}], ids=str)
def test_saved_fits_predict_the_same(options, tmp_path):
    data = shops().with_columns(day=pl.date(2024, 1, 1 + pl.col("week") % 2))
    fits = lw.fit_by("y ~ x + z", data, ["day", "shop"], **options)
    fits.save(tmp_path / "fits.json")
    loaded = lw.load(tmp_path / "fits.json")
    assert loaded.table().equals(fits.table())
    assert loaded.to_dict() == fits.to_dict()
    for kind in ("confidence", "prediction"):
        intervals = loaded.predict_interval(data, kind)
        assert_allclose(intervals[0], fits[data[0, "day"], data[0, "shop"]].predict_interval(data[:1], kind)[0], 1e-12)
        assert_array_equal(intervals, fits.predict_interval(data, kind))


@needs_kernel
def test_a_saved_record_holds_no_row(tmp_path):
    data = shops()
    lw.fit_by("y ~ x", data, "shop").save(tmp_path / "fits.json")
    records = lw.load(tmp_path / "fits.json")._responses[0].batched.records
    assert not np.isin(records.array["shifts"], data["y"]).any()


def test_the_command(run, write, tmp_path):
    path, model, table = write(shops().write_csv()), tmp_path / "model.json", tmp_path / "table.csv"
    done = run(
        "fit", path, "y ~ x", "--by", "shop", "--save", model, "-o", table, "--at", "x=1", "--plot", tmp_path / "a.svg"
    )
    assert "120 rows in 3 groups, by shop" in done.stdout and "north: x = 1" in done.stdout
    assert "shop = south" in (tmp_path / "a.svg").read_text()
    fits = lw.load(model)
    assert_array_equal(pl.read_csv(table)["stderr"], fits.stderr.ravel())
    assert [group["by"] for group in json.loads(run("show", model, "--json").stdout)["groups"]] == [
        {"shop": k} for k in fits
    ]
    done = run("predict", model, write("shop,x\neast,99\nwest,0\n", "new.csv"), "-o", tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["prediction"].to_list() == [fits["east"].at({"x": 99}).estimate, None]
    assert "1 with the unseen shop 'west'" in done.stderr and "1 row outside" in done.stderr
    run("fit", path, "y ~ x", "--by", "shop", "--report", tmp_path / "a.html", "--table", tmp_path / "a.md")
    assert "3 groups, by shop" in (tmp_path / "a.html").read_text("utf-8")
    assert "| east | north | south |" in (tmp_path / "a.md").read_text("utf-8")
    assert "--sql is for one fit" in run("show", model, "--sql").stderr


def test_the_digest_is_short_and_inert():
    data = shops(2000).with_columns(g=pl.format("<b>\x1b{}", pl.int_range(2000) % 500))
    fits = lw.fit_by("y ~ x", data, "g")
    assert len(str(fits).splitlines()) < 30 and "and 488 more" in str(fits)
    assert "\x1b" not in str(fits) and "<b>" not in fits._repr_html_()


@pytest.mark.parametrize(
    ("limit", "options", "message"),
    [
        ("SEPARATE_FITS", {"lags": 1}, "one by one"),
    ],
)
def test_limits(monkeypatch, limit, options, message):
    monkeypatch.setattr(f"leastwise.support.limits.{limit}", 2)
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit_by("y ~ x", shops(), "shop", **options)


def test_no_model_is_saved_that_could_not_be_opened(monkeypatch, tmp_path):
    monkeypatch.setattr("leastwise.support.limits.MODEL_BYTES", 100)
    with pytest.raises(lw.LeastwiseError, match="larger than a saved model"):
        lw.fit_by("y ~ x", shops(), "shop").save(tmp_path / "fits.json")


def test_refusals():
    with pytest.raises(lw.LeastwiseError, match="names no column"):
        lw.fit_by("y ~ x", shops(), [])
    with pytest.raises(lw.LeastwiseError, match="Did you mean 'shop'"):
        lw.fit_by("y ~ x", shops(), "shops")
    with pytest.raises(lw.LeastwiseError, match="No rows are left"):
        lw.fit_by("y ~ x", {"g": [1, 2], "x": [1, None], "y": [None, 2]}, "g")
