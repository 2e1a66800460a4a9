import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from matplotlib.figure import Figure

import leastwise as lw
from leastwise.output.plots import style

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RANDOM.random(60),
        "z": RANDOM.random(60),
        "g": list("abc") * 20,
        "day": pd.date_range("2024-01-01", periods=60),
    }
)
DATA["y"] = DATA.x + RANDOM.normal(size=60)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_one_predictor(altitude):
    fit, given = lw.fit("temperature ~ height", altitude), Figure().add_subplot()
    ax = fit.plot(altitude, given, at={"height": 8000})
    assert ax is given
    assert legend(ax) == ["observed", "fitted", "95% confidence", "95% prediction", "extrapolated", "predicted"]
    assert ax.collections[0].get_offsets().tolist() == pd.read_csv(altitude).to_numpy().tolist()
    solid, dashed = ax.lines[:2]
    assert solid.get_xdata()[np.isfinite(solid.get_ydata())].max() == 4000
    assert (dashed.get_linestyle(), dashed.get_xydata()[-1].tolist()) == ("--", [8000, pytest.approx(-39.832)])
    assert ax.collections[2].get_paths()[0].vertices[:, 1].min() == pytest.approx(-41.8098929925778)


def test_a_line_for_each_level_over_dates():
    fit = lw.fit("y ~ poly(day, 2) * g", DATA)
    ax, starts = fit.plot(DATA), ["2024-01-01", "2024-01-02", "2024-01-03"]
    assert legend(ax)[:3] == ["a", "b", "c"]
    assert [dates.num2date(line.get_xdata()[0]).date().isoformat() for line in ax.lines] == starts
    np.testing.assert_allclose(
        [line.get_ydata()[0] for line in ax.lines], fit.predict({"day": starts, "g": list("abc")})
    )


def test_several_predictors():
    X = DATA[["x", "z"]].to_numpy()
    fit = lw.fit_xy(X, DATA.y)
    observed, coefficients = fit.plot((X, DATA.y))
    np.testing.assert_allclose(observed.collections[0].get_offsets(), np.column_stack([fit.predict(X), DATA.y]))
    np.testing.assert_allclose(
        [segment[:, 0] for segment in coefficients.collections[0].get_segments()], fit.conf_int()[1:]
    )


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ x + I(g == 'a')",
        "y ~ g",
        "y ~ I(1/(x - 0.5))",
        "x ~ I(2*x)",
        "y ~ C(day)",
        "y ~ x + C(day)",
        "y ~ x + z + I(x + z)",
    ],
)
@pytest.mark.parametrize("method", ["exact", "sgd"])
def test_awkward_models_draw(formula, method, tmp_path):
    data = DATA.assign(day=DATA.day[0] + pd.to_timedelta(DATA.index % 12, "D"))
    lw.fit(formula, data, method=method).save_plot(
        data, tmp_path / "a.svg", diagnose=method == "exact" and "C(" not in formula
    )
    texts = [text for text in ET.parse(tmp_path / "a.svg").getroot().itertext() if text.strip()]
    assert {formula[0], f"observed {formula[0]}"} & set(texts)
    assert not {"nan", "inf"} & set(texts)
    assert (tmp_path / "a.svg").read_text("utf-8").count("<use ") >= len(data)  # a mark for each row


def test_a_large_table_is_sampled_with_its_extremes_whatever_the_batches():
    x, y = np.random.default_rng(0).normal(size=(2, 50_000))
    y[123], x[45_678] = 30, -20
    data = pd.DataFrame({"x": x, "y": y})
    fit = lw.fit("y ~ x", data)

    def drawn(rows, seed):
        return {tuple(point) for point in fit.plot(rows, seed=seed).collections[0].get_offsets().tolist()}

    shown = drawn(data, 0)
    assert 2000 < len(shown) < 2200
    assert {(x[123], 30), (-20, y[45_678])} <= shown
    assert shown == drawn([data[:777], data[777:]], 0) != drawn(data, 1)
    axes = fit.plot_diagnostics(data)
    assert len(axes) == 5
    assert all("random 2,000 of 50,000 rows" in ax.texts[-1].get_text() for ax in axes)
    assert {"124", "45679"} <= {text.get_text() for text in axes[-1].texts}


def test_descent_plots():
    fit = lw.fit("y ~ x", DATA, method=lw.GradientDescent(0.5, 30))
    loss, path = fit.plot_descent()
    assert loss.lines[0].get_ydata().tolist() == fit.descent.losses.tolist()
    assert path.lines[0].get_xydata().tolist() == fit.descent.path.tolist()
    assert [ax.get_title("left").split(": ")[1] for ax in fit.plot_learning_rates()] == [
        "too small",
        "about right",
        "oscillates",
    ]
    assert "diverges" in lw.fit("y ~ x + z", DATA).plot_learning_rates([100]).get_title("left")
    with pytest.raises(lw.LeastwiseError, match="no steps"):
        lw.fit("y ~ x", DATA).plot_descent()


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<?xml")])
@pytest.mark.filterwarnings("ignore::leastwise.output.plots.style.MissingGlyphs")
def test_names_appear_as_typed(tmp_path, suffix, start):
    data = {"海拔": DATA.y, "$x^$": DATA.x, "g": ["<script>", "[red]", "_$a$"] * 20}
    lw.fit("海拔 ~ .", data).save_plot(data, path := tmp_path / f"a.{suffix}")
    assert path.read_bytes().startswith(start)
    if suffix == "svg":
        assert {"海拔", "$x^$", "<script>", "[red]", "_$a$"} <= set(ET.parse(path).getroot().itertext())


def test_glyphs_that_no_font_has_are_said_once(tmp_path):
    data = {"y": DATA.y, "\U00013000\U0001e2c0\U00030000": DATA.x}
    with pytest.warns(style.MissingGlyphs, match="No installed font") as caught:
        lw.fit("y ~ .", data).save_plot(data, tmp_path / "a.png")
    assert len(caught) == 1


def test_a_weighted_fit_shows_weighted_residuals_and_a_band_only_where_the_weight_is_known():
    fit = lw.fit("y ~ x", DATA, weights="z")
    drawn = fit.plot_diagnostics(DATA)[0].collections[0].get_offsets()[:, 1]
    np.testing.assert_allclose(drawn, (DATA.y - fit.predict(DATA)) * np.sqrt(DATA.z))
    assert "95% prediction" not in legend(fit.plot(DATA))
    assert "95% prediction" in legend(lw.fit("y ~ x", DATA, weights="1/x").plot(DATA))


def test_levels_are_not_scaled_per_standard_deviation():
    data = DATA.assign(z=DATA.z * 1e6)
    fit = lw.fit("y ~ g + x + z", data)
    drawn = fit.plot(data)[1].lines[0].get_xdata()
    np.testing.assert_allclose(drawn, fit.coef[1:] * [1, 1, data.x.std(ddof=0), data.z.std(ddof=0)])


def test_a_stalled_descent_is_not_called_right(altitude):
    assert "stalls" in lw.fit("temperature ~ height", altitude).plot_learning_rates()[1].get_title("left")
