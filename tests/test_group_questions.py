"""A group keeps the cautions of a fresh fit of its rows, and gives the same answers."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from openpyxl import load_workbook
from polars.testing import assert_frame_equal
from test_groups import shops

import leastwise as lw
from leastwise.many.questions import as_frame

FORMULA = "y ~ x + I(x^2) + kind"
DATA = shops()
NORTH = DATA.filter(shop="north")


def test_cautions_are_counted_and_reach_every_output(tmp_path):
    data = DATA.with_columns(y=pl.when(pl.int_range(120) % 3 > 0).then("y"))
    fits = lw.fit_by("y ~ x", data, "shop", cluster="week")
    gaps, clusters = fits.cautions
    assert "33% of the rows" in gaps
    assert clusters.startswith("In 3 of 3 groups (shop = east; shop = north; shop = south)")
    assert str(fits).startswith("Caution\n- Skipped") and fits.to_dict()["cautions"] == fits.cautions
    fits.save(tmp_path / "a.json")
    assert lw.load(tmp_path / "a.json").cautions == fits.cautions
    fits.save_table(tmp_path / "a.xlsx")
    assert (clusters,) in load_workbook(tmp_path / "a.xlsx")["Notes"].values
    fits.report(data, tmp_path / "a.html")
    assert "too few to trust" in (tmp_path / "a.html").read_text("utf-8")
    assert lw.fit_by("y ~ x", DATA, "shop").cautions == []


def test_windows_keep_cautions_and_name_the_method():
    windows = lw.fit_windows("y ~ x + z", DATA, 116, method="gd", learning_rate=1e-4, max_steps=2)
    (caution,) = windows.to_dict()["cautions"]
    assert caution.startswith("In 5 of 5 windows (to line") and "; ...): The descent stopped" in caution
    assert "method gd, learning rate 0.0001" in str(windows)


def test_each_fit_has_its_held_out_error(tmp_path):
    lw.fit_by("y ~ x", DATA, "shop", folds="week").save(tmp_path / "a.json")
    fits = lw.load(tmp_path / "a.json")
    assert_allclose(fits.statistics()["cv_rmse"][1], lw.fit("y ~ x", NORTH, folds="week").cv["rmse"])
    assert "held-out RMSE" in str(fits)
    last = lw.rolling("y ~ x", DATA, 119, folds="week")["cv_rmse"][-1]
    assert_allclose(last, lw.fit("y ~ x", DATA[1:], folds="week").cv["rmse"])


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("test", "x = 2"),
        ("means", "kind"),
        ("contrasts", "kind"),
        ("combine", "x / Intercept"),
        ("at", {"x": 0.1, "kind": "a"}),
        ("slopes", None),
        ("diagnose", None),
        ("influence", None),
        ("score", None),
    ],
)
def test_an_answer_is_that_of_a_fresh_fit(name, argument):
    found = getattr(lw.fit_by(FORMULA, DATA, "shop"), name)(argument or DATA)
    fresh = as_frame(getattr(lw.fit(FORMULA, NORTH), name)(argument or NORTH))
    assert found.columns[0] == "shop" and found["shop"].n_unique() == 3
    compared = [column for column in found.columns[1:] if column not in ("line", "findings")]
    assert_frame_equal(found.filter(shop="north").select(compared), fresh.select(compared), rel_tol=1e-9)


def test_a_refusal_is_named_and_loses_no_other_answer():
    fits = lw.fit_by(FORMULA, DATA.filter((pl.col("shop") != "east") | (pl.col("kind") != "c")), "shop")
    with pytest.warns(UserWarning, match=r"In 1 of 3 fits \(shop = east\): No answer"):
        assert fits.at({"x": 0, "kind": "c"})["shop"].to_list() == ["north", "south"]
    assert "(shop = east): No answer" in fits.to_dict({"x": 0, "kind": "c"})["cautions"][0]
    with pytest.raises(lw.LeastwiseError, match="No fit has an answer"):
        fits.test("nothing = 0")


@pytest.mark.parametrize("formula", [FORMULA, "y ~ x | week", "cbind(y, z) ~ x"])
def test_residuals_and_intervals(formula):
    data = DATA.with_columns(w=pl.when(pl.int_range(120) % 9 > 0).then("w").otherwise(0))
    fits, north = lw.fit_by(formula, data, "shop", weights="w"), data.filter(shop="north")
    fresh, residuals = lw.fit(formula, north, weights="w"), fits.residuals(data)
    assert np.isnan(residuals[::9]).all()
    assert_allclose(residuals[(data["shop"] == "north").to_numpy()], fresh.residuals(north), atol=1e-12)
    assert_allclose(fits.conf_int(0.9), [fit.conf_int(0.9) for fit in fits.values()])
    with pytest.raises(lw.LeastwiseError, match="not the data"):
        fits.residuals(north)


def test_the_command_asks_each_group(run, tmp_path):
    DATA.write_csv(path := tmp_path / "a.csv")
    model, asked = tmp_path / "a.json", ["--test", "x=2", "--means", "kind", "--at", "x=0,kind=a"]
    done = run("fit", path, FORMULA, "--by", "shop", *asked, "--slopes", "--diagnose", "--json", "--save", model)
    north, fresh = json.loads(done.stdout)["groups"][1], lw.fit(FORMULA, NORTH)
    assert_allclose(north["tests"][0]["f"], fresh.test("x=2").f)
    assert_allclose(north["slopes"][0]["estimate"], fresh.slopes(NORTH)["estimate"][0])
    assert_allclose(north["diagnostics"]["reset"], fresh.diagnose(NORTH).reset)
    shown = run("show", model, *asked, "-o", tmp_path / "means.csv").stdout
    assert "For shop = north\nhypothesis" in shown and "north: x = 0" in shown
    means = pl.read_csv(tmp_path / "means.csv").filter(shop="north")
    assert_allclose(means["estimate"], fresh.means("kind")["estimate"])
    assert_allclose(
        json.loads(run("score", model, path, "--json").stdout)["groups"][1]["rmse"], fresh.score(NORTH).rmse
    )


def test_a_saved_model_with_no_fit_refuses_to_predict(tmp_path):
    fits = lw.fit_by("y ~ x", DATA, "shop")
    failed = replace(fits._responses[0], separate=dict.fromkeys(range(3), "It overflows."))
    replace(fits, _responses=(failed,)).save(tmp_path / "a.json")
    with pytest.raises(lw.LeastwiseError, match=r"No group has a fit of y.*overflows"):
        lw.load(tmp_path / "a.json").predict(DATA)


def test_too_few_clusters_for_the_folds_costs_only_the_held_out_error():
    k = np.arange(60)
    data = {"y": np.sin(k), "x": np.cos(3 * k), "g": k % 2, "c": k % 3}
    fits = lw.fit_by("y ~ x", data, "g", cluster="c", folds=5)
    single = [lw.fit("y ~ x", data, where=f"g == {g}", cluster="c") for g in fits]
    np.testing.assert_equal(fits.stderr, [fit.stderr for fit in single])
    assert "held-out error is undefined" in " ".join(fits.cautions)
