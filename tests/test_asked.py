"""What was asked for reaches the page, the workbook and the plot, with its cautions."""

import base64
import datetime as dt
import json
import re
import shlex
from html import unescape
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

import leastwise as lw

EXAMPLES = Path(__file__).parent.parent / "examples"
SALES, TRIAL, FIRMS = (EXAMPLES / f"{name}.csv" for name in ("sales", "trial", "firms"))


def sheets(path):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}


def column(rows, name):
    return [row[rows[0].index(name)] for row in rows[1:]]


def text_of(page):
    return unescape(re.sub("<[^>]*>", " ", page.read_text("utf-8")))


def headings(page):
    return re.findall("<h2>(.*?)</h2>", page.read_text("utf-8"))


@pytest.fixture
def shops(tmp_path):
    """Fourteen series of 30 months; the first's name is a formula."""
    rng, month = np.random.default_rng(0), np.tile(np.arange(30), 14)
    names = np.repeat(["=1+1", *(f"shop {k:02}" for k in range(13))], 30)
    dates = [dt.date(2020 + k // 12, k % 12 + 1, 1) for k in month]
    columns = {"shop": names, "date": dates, "y": 10 + month + rng.normal(size=420), "z": rng.normal(size=420)}
    pl.DataFrame(columns).write_csv(path := tmp_path / "shops.csv")
    return path


def test_a_forecast_comes_first_in_its_own_units(run, tmp_path):
    page, book, formula = tmp_path / "r.html", tmp_path / "r.xlsx", "log(sales) ~ date + month(date)"
    assert not run("fit", SALES, formula, "--forecast", 40, "--report", page, "-o", book).returncode
    ahead = lw.fit(formula, SALES).forecast(40)
    (name, rows), *_ = sheets(book).items()
    assert (name, rows[0][:2]) == ("Forecast", ("time", "sales_median"))
    assert column(rows, "time") == [dt.datetime(2025 + k // 12, k % 12 + 1, 1) for k in range(40)]
    assert column(rows, "sales_high") == pytest.approx(np.exp(ahead["high"]), rel=1e-14)
    assert headings(page)[0] == "Forecast"
    shown, folded = page.read_text("utf-8").split("<details>")[:2]
    assert ("<img" in shown, "2028-04-01</th>" in shown, "2028-04-01</th>" in folded) == (True, False, True)
    assert f"{ahead['sales_median'][0]:.6g}" in shown


def test_the_command_in_the_report_repeats_the_questions(run, altitude, tmp_path):
    page, asked = tmp_path / "r.html", {"test": "height = 0", "combine": "-Intercept / height", "slopes": True}
    lw.fit("temperature ~ height", altitude).report(altitude, page, invert=[[-3, -2], 5], at={"height": 9e4}, **asked)
    first = page.read_text("utf-8")
    assert headings(page)[:5] == ["Unknowns", "Slopes", "Combinations", "Tests", "Predictions"]
    assert "The data reject “height = 0” at the 5% level" in first
    page.unlink()
    assert not run(*shlex.split(unescape(re.search("<pre>(.*)</pre>", first)[1]))[1:]).returncode
    assert page.read_text("utf-8") == first


@pytest.mark.parametrize(("formula", "in_file"), [("y ~ x", True), ("cbind(y, log(z)) ~ x", False)])
def test_the_report_of_many_fits_says_how_to_make_it_again(formula, in_file, run, write, tmp_path):
    data = {"g": [1, 2] * 4, "x": list(range(8)), "y": [1, 3, 2, 5, 4, 4, 8, 6], "z": [2, 1, 4, 4, 9, 5, 7, 9]}
    if in_file:
        data = write("\n".join(",".join(map(str, row)) for row in [data, *zip(*data.values(), strict=True)]))
    lw.fit_by(formula, data, "g", errors="hc1").report(data, page := tmp_path / "r.html", test="x = 0")
    first = page.read_text("utf-8")
    page.unlink()
    command = unescape(re.search("<pre>(.*)</pre>", first, re.DOTALL)[1])
    if in_file:
        assert not run(*shlex.split(command)[1:]).returncode
    else:
        exec(command, {"data": data})
    assert page.read_text("utf-8") == first


def test_the_python_in_the_report_repeats_a_backtest_with_its_caution(tmp_path):
    page, fit = tmp_path / "r.html", lw.fit("sales ~ 1", SALES, time="date", noise="independent")
    with pytest.warns(UserWarning, match="beats the model"):
        fit.report(SALES, page, backtest=lw.backtest(fit, SALES))
    first = page.read_text("utf-8")
    assert "Caution.</strong> In the backtest" in first
    page.unlink()
    with pytest.warns(UserWarning, match="beats the model"):
        exec(unescape(re.search("<pre>(.*)</pre>", first, re.DOTALL)[1]), {})
    assert page.read_text("utf-8") == first


def test_a_workbook_has_means_an_effect_and_the_diagnosis(tmp_path):
    fit, book = lw.fit("crop ~ fertiliser * water", TRIAL), tmp_path / "r.xlsx"
    fit.save_table(book, data=TRIAL, means="fertiliser | water", effect="fertiliser | water", diagnose=True)
    found = sheets(book)
    assert list(found)[:4] == ["Means", "Contrasts", "Effect", "Findings"]
    cells = pl.read_csv(TRIAL).group_by("water", "fertiliser").agg(pl.mean("crop")).sort("water", "fertiliser")
    for name in ("Means", "Effect"):
        assert column(found[name], "level") == list(cells["fertiliser"])
        assert column(found[name], "estimate") == pytest.approx(list(cells["crop"]), rel=1e-13)
    assert column(found["ANOVA"], "p")[2] == pytest.approx(0.0212, abs=1e-4)


def test_an_answers_caution_reaches_every_output(run, altitude, tmp_path):
    page, book = tmp_path / "r.html", tmp_path / "r.xlsx"
    done = run("fit", altitude, "temperature ~ height", "--invert", 900, "--json", "--report", page, "-o", book)
    cautions = json.loads(done.stdout)["cautions"]
    assert cautions
    assert column(sheets(book)["Cautions"], "caution") == cautions
    assert [unescape(each) for each in re.findall("Caution.</strong> (.*)</p>", page.read_text("utf-8"))] == cautions


def test_an_unknown_date_is_a_date(tmp_path):
    fit = lw.fit("sales ~ date", SALES)
    fit.save_table(book := tmp_path / "r.xlsx", invert=1200)
    day = dt.datetime(1970, 1, 1) + dt.timedelta(round((1200 - fit.coef[0]) / fit.coef[1]))
    assert column(sheets(book)["Unknowns"], "estimate") == [day]


def test_a_text_table_keeps_the_coefficients_and_says_so(run, tmp_path):
    with pytest.warns(UserWarning, match="nothing from --forecast"):
        run("fit", SALES, "sales ~ date", "--forecast", 2, "-o", tmp_path / "r.csv")
    assert list(pl.read_csv(tmp_path / "r.csv")["name"]) == ["Intercept", "date"]


@pytest.mark.parametrize(
    ("name", "asked", "message"),
    [
        ("r.csv", {"forecast": 2}, "Only a workbook"),
        ("r.xlsx", {"slopes": True}, "data="),
        ("r.xlsx", {"adjust": "holm"}, "is for means="),
        ("r.xlsx", {"backtest": True}, "lw.backtest"),
        ("r.xlsx", {"first_stages": True}, "lw.first_stages"),
        ("r.xlsx", {"forcast": 2}, "forcast"),
    ],
)
def test_no_keyword_is_ignored(tmp_path, name, asked, message):
    with pytest.raises((lw.LeastwiseError, TypeError), match=message):
        lw.fit("sales ~ date", SALES).save_table(tmp_path / name, **asked)
    assert not list(tmp_path.iterdir())


def test_a_file_of_readings_is_not_written_over(altitude, tmp_path):
    pl.DataFrame({"temperature": [1.0]}).write_excel(readings := tmp_path / "readings.xlsx")
    with pytest.raises(lw.LeastwiseError, match=r"readings\.xlsx"):
        lw.fit("temperature ~ height", altitude).save_table(readings, invert=readings)
    assert list(sheets(readings).values()) == [[("temperature",), (1,)]]


def test_every_group_is_in_the_workbook_and_the_first_on_the_page(run, shops, tmp_path):
    page, book, plot = tmp_path / "r.html", tmp_path / "r.xlsx", tmp_path / "r.svg"
    words = ["--by", "shop", "--forecast", 2, "--report", page, "-o", book, "--plot", plot]
    assert not run("fit", shops, "y ~ date", *words).returncode
    (name, rows), *_ = sheets(book).items()
    alone = lw.fit("y ~ date", shops, where="shop == 'shop 12'").forecast(2)
    assert (name, len(rows), rows[1][0]) == ("Forecast", 29, "=1+1")
    assert openpyxl.load_workbook(book).active["A2"].data_type == "s"
    assert column(rows, "high")[-2:] == pytest.approx(list(alone["high"]), rel=1e-10)
    assert headings(page)[0] == "Forecast"
    assert "The first 12 of 14 fits" in text_of(page)
    images = re.findall('base64,([^"]*)', page.read_text("utf-8"))
    assert len(images) == 12
    assert b"forecast" in base64.b64decode(images[-1]).lower()
    assert "forecast" in plot.read_text().lower()


def test_several_responses_answer_in_python(shops, tmp_path):
    fits, page, book = lw.fit("cbind(y, z) ~ date", shops), tmp_path / "r.html", tmp_path / "r.xlsx"
    fits.report(shops, page, test="date = 0")
    fits.save_table(book, data=shops, slopes=True, diagnose=True)
    assert "For y: The data reject" in text_of(page)
    assert "For z: The data do not reject" in text_of(page)
    assert column(sheets(book)["Slopes"], "estimate") == pytest.approx(list(fits.coef[:, 1]), rel=1e-12)


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("y ~ sunab(start, t) | unit + t", {"cluster": "unit", "bootstrap": 99}),
        ("y ~ 1 | x ~ z + t", {}),
        ("y ~ x + gaps", {"method": "lasso", "folds": 3, "fill": True}),
        ("y ~ x", {"noise": "ar1", "time": "t", "where": "unit == 1"}),
    ],
)
def test_every_section_reaches_the_page_and_the_workbook(tmp_path, formula, keywords):
    rng, unit, t = np.random.default_rng(1), np.repeat(np.arange(12), 12), np.tile(np.arange(12), 12)
    y, x, z = rng.normal(size=(3, 144))
    data = {"unit": unit, "t": t, "start": 4 + 5 * (unit % 3), "y": y, "x": x + z, "z": z}
    data["gaps"] = np.where(t == 3, np.nan, z)
    fit, page, book = lw.fit(formula, data, **keywords), tmp_path / "r.html", tmp_path / "r.xlsx"
    asked = {"first_stages": lw.first_stages(fit, data)} if "~ z" in formula else {}
    fit.report(data, page, **asked)
    fit.save_table(book, **asked)
    text, cells = text_of(page), [cell for rows in sheets(book).values() for row in rows for cell in row]
    for line in [*fit.notes, *(value for _, value in fit.estimate.statistics())]:
        assert line in text
        assert line in cells

    def numbers(value):
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            return [each for key, item in items if key != "pieces" for each in numbers(item)]
        return [value] if isinstance(value, float) and np.isfinite(value) else []

    written = np.array([cell for cell in cells if isinstance(cell, int | float)])
    wanted = numbers(fit.to_dict()) + [stage["z"].estimate for stage in asked.get("first_stages", ())]
    assert [value for value in wanted if not np.isclose(written, value, rtol=1e-14, atol=0).any()] == []
    assert ("first stage of x" in text) == bool(asked)


def test_a_logged_responses_tables_are_in_its_own_units(tmp_path):
    fit, page = lw.fit("log(crop) ~ water", TRIAL), tmp_path / "r.html"
    fit.report(TRIAL, page, means="water", effect="water")
    high, low = pl.read_csv(TRIAL).group_by("water").agg(pl.col("crop").log().mean().exp()).sort("water")["crop"]
    html = page.read_text("utf-8")
    assert html.count(f"high</th><td>{high:.6g}</td>") == 2
    assert f"high - low</th><td>{high / low:.6g}</td>" in html


def test_a_caution_is_printed_once_under_several_formulas(run):
    formula = "log(revenue) ~ 1 | grant ~ I(staff > 50)"
    (caution, *_) = lw.fit(formula, FIRMS).cautions
    assert " ".join(run("fit", FIRMS, formula, "revenue ~ grant").stdout.split()).count(caution) == 1
