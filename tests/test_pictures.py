"""Own units, interaction plots, long series, the pictures of answers, and long names."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from numpy.testing import assert_allclose
from scipy import stats

import leastwise as lw
from leastwise.design.new_data import rows_observed
from leastwise.inference.after import inverse, readings
from leastwise.inference.after.means import Means
from leastwise.inference.after.slopes import slopes
from leastwise.many.plots import group_panels
from leastwise.many.questions import forecasts
from leastwise.output.plots import figures
from leastwise.output.plots.answers import answer_panels
from leastwise.output.plots.sample import draw_sample

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RANDOM.uniform(1, 3, 60), "z": RANDOM.random(60), "g": [*"abc"] * 20, "h": [*"uv"] * 30})
DATA["y"] = np.exp(DATA.x + (DATA.g == "b") / 4 + RANDOM.normal(size=60) / 10)
DAYS = pd.DataFrame({"day": pd.date_range("2010-01-01", periods=5000), "shop": [*"ab"] * 2500})
DAYS["y"] = np.exp(5 + (DAYS.day.dt.day_of_week > 4) + RANDOM.normal(size=5000) / 10)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def panels_of(fit, *answers, data=DATA, hold=None):
    sample = draw_sample(fit.estimate, rows_observed(fit.estimate.design, data, {}), 0)
    return answer_panels(fit, sample, answers, hold or {})


def bars(container, axis=1):
    return np.array([segment[:, axis] for segment in container.lines[2][0].get_segments()])


@pytest.mark.parametrize(
    ("response", "back"), [("log(y)", np.exp), ("sqrt(y)", np.square), ("I(1/sqrt(y))", lambda values: values**-2.0)]
)
def test_a_transformed_response_is_drawn_in_its_own_units(response, back):
    fit = lw.fit(f"{response} ~ x", DATA)
    ax = fit.plot(DATA, at={"x": 2})
    assert ax.get_ylabel() == "y"
    assert_allclose(ax.collections[0].get_offsets(), DATA[["x", "y"]])
    for x, y in (ax.lines[0].get_data(), fit.plot_effect("x").lines[0].get_data()):
        assert_allclose(y, back(fit.coef[0] + fit.coef[1] * x))
    assert_allclose(bars(ax.containers[0])[0], np.sort(back(fit.predict_interval({"x": [2]})[0, -2:])))
    assert_allclose(fit.plot_diagnostics(DATA)[0].collections[0].get_offsets()[:, 0], fit.predict(DATA))
    several = lw.fit(f"{response} ~ x + z", DATA)
    assert_allclose(several.plot(DATA)[0].collections[0].get_offsets().T, [back(several.predict(DATA)), DATA.y])


def test_a_response_with_no_way_back_stays_as_it_is():
    ax = lw.fit("I(y/z) ~ x", DATA).plot(DATA)
    assert ax.get_ylabel() == "I(y/z)"
    assert_allclose(ax.collections[0].get_offsets()[:, 1], DATA.y / DATA.z)


def test_an_absorbed_effect_on_a_logarithm_is_a_multiple():
    fit = lw.fit("log(y) ~ x | g", DATA)
    x, y = fit.plot_effect("x").lines[0].get_data()
    assert_allclose(y, np.exp(fit.coef[0] * (x - x[0])))


@pytest.mark.parametrize("response", ["log(y)", "log10(y)", "I(-2*log2(y/7))"])
def test_means_of_a_logarithm_are_geometric_and_contrasts_are_ratios(response):
    fit, logs = lw.fit(f"{response} ~ g", DATA), np.log(DATA.y).groupby(DATA.g)
    margin = stats.t.ppf(0.975, 57) * np.sqrt(logs.var().mean() / 20)
    means, contrasts = fit.means("g"), fit.contrasts("g")
    assert means.columns[:5] == ["level", "estimate", "stderr", "low", "high"]
    assert_allclose(
        means["y_median", "y_low", "y_high"], np.exp(np.add.outer(logs.mean().values, [0, -margin, margin]))
    )
    tukey, pairs = stats.tukey_hsd(*(values for _, values in logs)), np.triu_indices(3, 1)
    expected = [each[pairs] for each in (tukey.statistic, *tukey.confidence_interval())]
    assert_allclose(contrasts["ratio", "ratio_low", "ratio_high"], np.exp(expected).T)


def test_only_a_plain_logarithm_has_ratios_and_smearing_gives_the_mean():
    for response in ("y", "sqrt(y)", "log(y + 1)", "log1p(y)"):
        assert "ratio" not in lw.fit(f"{response} ~ g", DATA).contrasts("g").columns
    logs = np.log(DATA.y).groupby(DATA.g)
    expected = np.exp(logs.mean()) * (DATA.y / np.exp(logs.transform("mean"))).mean()
    assert_allclose(lw.fit("log(y) ~ g", DATA, smearing=True).means("g")["y_mean"], expected)


def test_two_factors_get_an_interaction_plot_even_with_an_empty_cell():
    data = DATA[(DATA.g != "c") | (DATA.h != "v")]
    ax = lw.fit("y ~ h * g", data).plot(data)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["a", "b", "c"]
    drawn = [container.lines[0].get_ydata().astype(float) for container in ax.containers]
    assert_allclose(drawn, data.pivot_table("y", "h", "g"))


def test_a_long_daily_series_is_drawn_as_its_range():
    ax = lw.fit("log(y) ~ day + weekday(day)", DAYS).plot(DAYS)
    assert not ax.lines
    heights = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(np.log(heights).round(1)), [5, 6])


@pytest.mark.parametrize("terms", ["day + weekday(day)", "day + lag(y)"])
def test_a_forecast_follows_every_recent_row_and_has_a_share_of_the_axis(terms):
    fit = lw.fit(f"log(y) ~ {terms}", DAYS, noise="independent")
    ax, table = fit.plot(DAYS, forecast=14), fit.forecast(14)
    assert_allclose(
        ax.collections[0].get_offsets()[:, 1][np.argsort(ax.collections[0].get_offsets()[:, 0])], DAYS.y[-57:]
    )
    assert_allclose(ax.lines[-1].get_xydata().T, [dates.date2num(table["time"]), table["y_median"]])
    assert 14 / np.ptp(ax.get_xlim()) > 0.15
    assert "starts at 2010-01-0" in ax.texts[0].get_text()


def test_the_picture_of_means_and_contrasts():
    fit = lw.fit("log(y) ~ g * h + x", DATA)
    asked = Means(fit.estimate, "g | h", None, {}, 0.95)
    means, ratios = figures.on_axes(panels_of(fit, asked.means(), asked.contrasts("tukey")), None)
    assert_allclose(np.vstack(list(map(bars, means.containers))), fit.means("g | h")["y_low", "y_high"])
    assert_allclose(bars(ratios.containers[0], 0), fit.contrasts("g | h")["ratio_low", "ratio_high"])
    assert ratios.get_yticklabels()[0].get_text() == "a / b | u"


def test_slopes_have_a_picture_only_where_they_vary():
    fit = lw.fit("y ~ poly(x, 2) + z", DATA)
    (panel,) = panels_of(fit, slopes(fit.estimate, rows_observed(fit.estimate.design, DATA, {}), 0.95))
    assert figures.on_axes([panel], None).get_xlabel() == "x"


@pytest.mark.parametrize(
    ("formula", "hold", "weights"),
    [
        ("log(y) ~ x", {}, None),
        ("log(y) ~ log(x) + g", {"g": "b"}, None),
        ("log(y) ~ x + z", {"z": 0.5}, None),
        ("y ~ x", {}, "1/x"),
    ],
)
def test_unknowns_are_marked_with_their_intervals(formula, hold, weights):
    fit = lw.fit(formula, DATA, weights=weights)
    answer = inverse.invert(fit.estimate, readings.from_numbers([0.5, 9]), hold, 0.95)
    (marks,) = figures.on_axes(panels_of(fit, answer, hold=hold), None).containers
    assert_allclose(marks.lines[0].get_xydata().T, [answer.columns["estimate"], [0.5, 9]])
    assert_allclose(bars(marks, 0).T, [answer.columns["low"], answer.columns["high"]])


@pytest.mark.parametrize(("formula", "end"), [("y ~ z", "∞"), ("y ~ log(z)", "30665138")])
def test_a_far_or_unbounded_interval_runs_off_the_plot(formula, end):
    fit = lw.fit(formula, DATA)
    answer = inverse.invert(fit.estimate, readings.from_numbers([fit.predict({"z": [0.5]})[0]]), {}, 0.95)
    ax = figures.on_axes(panels := panels_of(fit, answer), None)
    assert bars(ax.containers[0], 0).max() > ax.get_xlim()[1]
    assert ax.texts[0].get_text().endswith(f"{end})")
    figures.write(panels, io.BytesIO(), "svg")


@pytest.mark.parametrize("terms", ["X + G", "G * H", "X + G + H"])
def test_long_names_are_whole_and_inside_the_figure(terms):
    y, x, g, h = (f"{start} as it was recorded by the_operator_on_the_night_shift in the WEST WING" for start in "YXGH")
    data = {y: DATA.y, x: DATA.x, g: DATA.g + " is a level whose name goes on for a long while", h: DATA.h}
    named = "".join({"X": f"`{x}`", "G": f"`{g}`", "H": f"`{h}`"}.get(letter, letter) for letter in terms)
    axes = np.ravel(lw.fit(f"`{y}` ~ {named}", data).plot(data))
    (figure := axes[0].figure).draw_without_rendering()
    texts = [text for ax in axes for text in (ax._left_title, ax.xaxis.label, ax.yaxis.label, *ax.texts)]
    texts += [text for ax in axes if ax.get_legend() for text in ax.get_legend().get_texts()]
    boxes = [text.get_window_extent() for text in texts if text.get_text()]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert "".join(y.split()) in "".join(axes[0].get_ylabel().split())
    assert all(min(ax.bbox.size) > 2 * figure.dpi for ax in axes)


def test_each_small_plot_has_its_own_forecast():
    data = DAYS[:60].assign(twice=2 * DAYS.y)
    fits = lw.fit("cbind(log(y), log(twice)) ~ day", data, by="shop", noise="independent")
    chosen = [(*fits._members.find(key), fits[key]) for key in fits]
    ahead = forecasts(fits._members, 5, None, None, {}).answers
    axes = figures.on_axes(group_panels(fits._members, chosen, "", data, {}, 0, ahead), None)
    assert len(axes) == 4
    for ax, fit in zip(axes, fits.values(), strict=True):
        assert_allclose(ax.lines[-1].get_ydata(), np.exp(fit.forecast(5)["estimate"].to_numpy()))
