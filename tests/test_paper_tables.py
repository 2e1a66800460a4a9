"""Tables for papers: rows matched by meaning, cautions, the author's options, and every format."""

import csv
import html
import re
import sys

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import leastwise as lw

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"firm": np.repeat(np.arange(30), 6), "year": np.tile(np.arange(2001, 2007), 30)})
DATA[["x", "z", "u", "junk"]] = RANDOM.normal(size=(180, 4))
DATA = DATA.assign(g=RANDOM.choice(list("abc"), 180), w=RANDOM.uniform(1, 3, 180), treated=DATA.firm % 2)
DATA = DATA.assign(d=DATA.z + DATA.u, region=DATA.firm % 5, start=np.array([2003, 2005, 9999])[DATA.firm % 3])
DATA["y"] = 100 + DATA.x + DATA.d + DATA.u + RANDOM.normal(size=180)
FORMATS = ["txt", "md", "tex", "html", "csv", "xlsx", "docx"]


def fitted(*formulas, **options):
    return [lw.fit(formula, DATA, **options) for formula in formulas]


def values(table, statistic="estimate"):
    rows = [row for section in table.sections for row in section if row.statistic == statistic]
    found = {row.name: [getattr(cell, "value", cell) for cell in row.cells] for row in rows}
    assert len(found) == len(rows)
    return found


def text_of(table, path):
    table.save(path)
    if path.suffix == ".docx":
        document = docx.Document(path)
        cells = [cell.text for row in document.tables[0].rows for cell in row.cells]
        return " ".join(cells + [paragraph.text for paragraph in document.paragraphs])
    if path.suffix == ".xlsx":
        return " ".join(str(cell) for row in openpyxl.load_workbook(path).active.values for cell in row)
    text = path.read_text("utf-8")
    return html.unescape(text) if path.suffix == ".html" else text


@pytest.mark.parametrize("seed", range(8))
def test_one_model_spelt_in_any_order_has_each_row_once(seed):
    random = np.random.default_rng(seed)

    def formula():
        factors = ["x", random.choice(["g", "C(g)", "factor(g)"]), "C(treated)", "poly(z, 2)"]
        return f"y ~ {'*'.join(random.permutation(factors))} | {'^'.join(random.permutation(['region', 'year']))}"

    first, second = fitted(formula(), formula())
    table = lw.table([first, second])
    assert sorted(rows := values(table)) == sorted(first.names)
    assert np.array([rows[name] for name in first.names]) == pytest.approx(np.column_stack([first.coef] * 2), rel=1e-8)
    assert [cells for name, cells in values(table, "").items() if "effects" in name] == [["yes", "yes"]]


def test_products_powers_instruments_and_clusters_match_by_meaning():
    first = lw.fit("y ~ poly(x, 2) + x:u + d", DATA, cluster=["region^treated", "year"])
    second = lw.fit("y ~ I( u * x ) + I(x ^ 2) + x | d ~ z", DATA, cluster=["year", "treated ^ region"])
    table = lw.table([first, second], drop="Intercept", rename={"u : x": "Both"})
    assert list(values(table)) == ["x", "x^2", "d", "Both"]
    assert values(table)["d"] == [first["d"].estimate, second["d"].estimate]
    assert values(table, "")["Standard errors"] == ["by region^treated, year"] * 2
    assert values(table, "")["First-stage F"] == ["", second.first_stage[0]["f"]]


def test_levels_from_different_baselines_get_rows_of_their_own():
    table = lw.table(fitted("y ~ g + x", "y ~ C(g, baseline='b') + x", "y ~ 0 + g"), keep=["g", "x"])
    means, rows = DATA.groupby("g").y.mean(), values(table)
    assert list(rows) == ["g[b] vs a", "g[c] vs a", "C(g)[a] vs b", "g[c] vs b", "C(g)[a]", "g[b]", "g[c]", "x"]
    assert [sum(cell != "" for cell in cells) for cells in rows.values()] == [1] * 7 + [2]
    assert rows["g[c]"][2] == pytest.approx(means["c"])
    assert "The reference level of g is a in (1); b in (2)." in str(table)


def test_a_dropped_category_is_the_effect_that_another_fit_absorbs():
    fits = fitted("y ~ x", "y ~ x + C(year)", "y ~ x | year", "y ~ x + C(year)*z", "y ~ x | year[z]")
    facts = values(lw.table(fits, keep="x", rename={"year": "Year"}), "")
    assert facts["Year effects"] == ["", "yes", "yes", "yes", "yes"]
    assert facts["Year slopes on z"] == ["", "", "", "yes", "yes"]
    assert values(lw.table(fits[:2], drop="year"), "")["year effects"] == ["", "yes"]
    assert "effects" not in str(lw.table(fits[:2]))
    assert values(lw.table(fits[1:3]), "")["year effects"] == ["yes", "yes"]


def test_a_reference_period_is_not_called_aliased():
    named, implied = fitted(
        "y ~ treated:C(year, baseline=2003) | firm + year", "y ~ treated:C(year) | firm + year", cluster="firm"
    )
    assert values(lw.table(named))["treated:C(year)[2003]"] == ["reference"]
    assert values(lw.table(implied))["treated:C(year)[2006]"] == ["reference"]
    assert "treated:C(year)[2001] vs 2006" in values(lw.table([named, implied]))
    empty = lw.fit("y ~ C(year) + x:C(year)", DATA.assign(x=DATA.x * (DATA.year != 2004)))
    assert values(lw.table(empty))["C(year)[2004]:x"] == ["aliased"]


def test_staggered_periods_stay_in_order():
    model = "y ~ sunab(start, year) | firm + year"
    short, full = (lw.fit(model, DATA, cluster="firm", where=where) for where in ("year > 2001 and year < 2006", None))
    rows = values(lw.table([short, full]))
    assert list(rows) == [*(f"period {k}" for k in range(-4, 4)), "ATT"]
    assert (rows["period -1"], rows["ATT"]) == (["reference"] * 2, [short.att["estimate"], full.att["estimate"]])


def test_intervals_use_each_coefficients_degrees_of_freedom():
    fit = lw.fit("y ~ x + treated", DATA, cluster="region", errors="cr2")
    assert np.ptp(fit.df) > 0.01
    ends = [[end.value for end in cell] for (cell,) in values(lw.table(fit, intervals=0.9), "interval").values()]
    assert ends == pytest.approx(np.column_stack(stats.t.interval(0.9, fit.df, fit.coef, fit.stderr)))


def test_the_bootstrap_decides_the_stars_and_claims_no_more_than_its_draws():
    fit = lw.fit("y ~ d", DATA, cluster="firm", bootstrap=199)
    assert (fit["d"].p < 1e-6, fit.p_bootstrap[1]) == (True, 0)
    assert re.search(r"\d\*\*\n.*\n.*\{<0.00503\}", str(lw.table(fit, keep="d", stars=True)))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {}),
        ("y ~ 0 + x", {"weights": "w"}),
        ("y ~ x | d ~ z", {"weights": "w"}),
        ("y ~ x + offset(w)", {}),
        ("y ~ x | firm", {"weights": "w"}),
        ("y ~ x", {"noise": "ar1", "time": "year", "unit": "firm"}),
        *(("y ~ x", {"method": method, "weights": "w"}) for method in ("lasso", "quantile", "huber")),
    ],
)
def test_the_responses_mean(formula, options):
    table = lw.table(lw.fit(formula, DATA, **options), statistics="mean", data=DATA)
    expected = np.average(DATA.y, weights=DATA.w if "weights" in options else None)
    assert values(table, "")["Mean of response"] == [pytest.approx(expected, rel=1e-12)]


def test_the_mean_is_of_the_rows_that_each_fit_used():
    data = DATA[:-5]  # which leaves the last firm a singleton
    fits = lw.fit_by("y ~ x | firm", data, "treated")
    found = values(lw.table(fits, statistics="mean", data=data), "")["Mean of response"]
    assert found == pytest.approx(data[:-1].groupby("treated").y.mean().tolist(), rel=1e-12)
    with pytest.raises(lw.LeastwiseError, match="not the data"):
        lw.table(fits[0], statistics="mean", data=data[1:])


def test_chosen_statistics_come_in_the_order_asked():
    truth = smf.ols("y ~ x", DATA).fit()
    facts = values(lw.table(fitted("y ~ x"), statistics=["loglik", "f", "adj_r2"]), "")
    assert list(facts) == ["Response", "Log-likelihood", "F", "Adjusted R²"]
    assert [cells[0] for cells in facts.values()][1:] == pytest.approx([truth.llf, truth.fvalue, truth.rsquared_adj])


@pytest.fixture(scope="module")
def everything():
    fits = fitted("y ~ d", "y ~ 1 | d ~ z", "y ~ 1 | d ~ junk", errors="hc1")
    assert [len(fit.cautions) for fit in fits] == [0, 0, 1]
    return fits, lw.table(
        fits,
        headings=[None, "Two stages", "Two stages"],
        rename={"d": lw.Latex(r"$\delta_1$", "Dose")},
        rows={"Con\x00trols": ["no", True, 7], "=$x$": [None] * 3},
        notes="Mine\x1b.",
        statistics=["first_stage_f"],
        intervals=True,
        decimals=2,
    )


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_option_reaches_every_format(everything, suffix, tmp_path):
    fits, table = everything
    text = text_of(table, tmp_path / f"table.{suffix}")
    low, f = fits[1].conf_int()[1, 0], fits[1].first_stage[0]["f"]
    figures = [f"{low:.14f}"[:8], f"{f:.14f}"[:8]] if suffix == "xlsx" else [f"{low:.2f}", f"{f:.2f}"]
    label = r"$\delta_1$" if suffix == "tex" else "Dose"
    wanted = ["Two stages", "trols", "yes", "Mine", "Caution for (3): The instruments are weak", label, *figures]
    assert [each for each in wanted if each not in text] == []
    assert "\x1b" not in text
    assert (r"=\$x\$" if suffix in ("tex", "md") else "=$x$") in text


def test_headings_span_their_columns(everything, tmp_path):
    _, table = everything
    assert r"\multicolumn{2}{c}{Two stages} \\" + "\n" + r"\cmidrule(lr){3-4}" in table.to_latex()
    assert re.search(r'<td colspan="1"></td><th scope="col" colspan="2">.*Two stages', table.to_html())
    table.save(tmp_path / "t.docx")
    cells = docx.Document(tmp_path / "t.docx").tables[0].rows[0].cells
    assert [(cell.text, cell.grid_span) for cell in cells] == [("", 1), ("", 1), *[("Two stages", 2)] * 2]


def test_a_caution_names_columns_that_share_a_title(everything):
    weak = everything[0][2]
    assert lw.table([weak, weak], titles=["IV", "IV"]).notes[-1].startswith("Caution for column 1 and column 2: ")
    raw = lw.table([weak, weak], titles=[lw.Latex("$z_1$"), "z_2"])
    assert r"Caution for $z_1$ and z\_2: " in raw.to_latex()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rows": {"Controls": "no"}}, "2 fits but 1 value in the row 'Controls'"),
        ({"rows": ["no", "yes"]}, "rows is a dict"),
        ({"headings": ["a"]}, "one heading for each"),
        ({"headings": {"a": 1, "b": 1}}, "must be a list"),
        ({"statistics": ["r3"]}, "no statistic 'r3'. Choose from method"),
        ({"statistics": "first_stage_f"}, "None of these fits"),
        ({"statistics": "mean"}, "Pass data="),
        ({"intervals": 95}, "between 0 and 1"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.table(fitted("y ~ x", "y ~ x | firm"), **options)


def test_a_missing_extra_is_named_before_the_fit(run, write, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "docx.document", None)
    result = run("fit", write(DATA.to_csv(index=False)), "y ~ absent", "--table", tmp_path / "t.docx")
    assert (result.returncode, '".[docx]"' in result.stderr) == (1, True)


def test_the_command_makes_the_librarys_table(run, write, tmp_path):
    data, formulas = write(DATA.to_csv(index=False)), ["y ~ I(x == 1) + d + C(year)", "y ~ d | year"]
    options = ["--drop", "C(year)", "--label", "I(x==1)=x = 1", "--titles", '"A, a", B', "--headings", "H,H"]
    options += ["--row", "Controls=no,yes", "--note", "Mine.", "--statistics", "mean,n", "--intervals", "--round", "0"]
    assert run("fit", data, *formulas, *options, "--level", "0.9", "--table", tmp_path / "t.csv").returncode == 0
    keywords = {"drop": "year", "rename": {"I(x == 1)": "x = 1"}, "titles": ["A, a", "B"], "headings": ["H", "H"]}
    keywords |= {"rows": {"Controls": ["no", "yes"]}, "notes": "Mine.", "statistics": ["mean", "n"], "data": DATA}
    expected = text_of(lw.table(fitted(*formulas), intervals=0.9, decimals=0, **keywords), tmp_path / "e.csv")
    assert (tmp_path / "t.csv").read_text("utf-8") == expected
    assert ["Mean of response", "", "100", "100"] in csv.reader(expected.splitlines())
    run("fit", data, "y ~ d", "--keep", "d", "--label", r"d=$\delta$", "--latex-labels", "--table", tmp_path / "t.tex")
    assert re.search(r"\\midrule\n\$\\delta\$ & ", (tmp_path / "t.tex").read_text("utf-8"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--round", "0"], "--round is for --table"),
        (["y ~ z", "--json", "--note", "a"], "--note is for --table"),
        (["y ~ z", "--latex-labels"], "is for --table FILE.tex"),
        (["y ~ z", "--statistics", "r3"], "no statistic 'r3'"),
        (["y ~ z", "--row", "a=1,2", "--row", "a=3,4"], "--row is given twice"),
        (["y ~ z", "--label", "x"], "write a name, then ="),
    ],
)
def test_wrong_calls(run, options, words):
    result = run("fit", "absent.csv", "y ~ x", *options)
    assert (result.returncode, words in result.stderr) == (2, True)
