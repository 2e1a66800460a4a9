import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw

RANDOM = np.random.default_rng(0)
ROWS = 400
DATA = {name: RANDOM.random(ROWS) + 0.5 for name in "yabc"} | {
    "f": RANDOM.choice(["p", "q"], ROWS),
    "g": RANDOM.choice(["u", "v", "W"], ROWS),
    "k": RANDOM.choice([2, 10, 1], ROWS),
}


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ a * b", "Intercept a b a:b"),
        ("y ~ b:a + a", "Intercept a b:a"),
        ("y ~ (a + b + c)^2 - a:c", "Intercept a b c a:b b:c"),
        ("y ~ (a + b):(c + f)", "Intercept a:c a:f[q] b:c b:f[q]"),
        ("y ~ . - f - g - k", "Intercept a b c"),
        ("log(y) ~ (. - f - g - k - c)**2", "Intercept a b a:b"),
        ("y ~ -1 + a", "a"),
        ("y ~ a + -1", "a"),
        ("y ~ 0 + a + 1", "Intercept a"),
        ("y ~ 1", "Intercept"),
        ("y ~ poly(a, 3, raw=TRUE)", "Intercept a a^2 a^3"),
        ("y ~ poly(log(a), degree=2) + I(b**2) + I(a/b)", "Intercept log(a) log(a)^2 b^2 I(a/b)"),
        ("y ~ poly(a, 2):poly(b, 2)", "Intercept a:b a^2:b a:b^2 a^2:b^2"),
        ("y ~ g", "Intercept g[u] g[v]"),
        ("y ~ C(k)", "Intercept C(k)[2] C(k)[10]"),
        ("y ~ C(k, baseline=10) + C(g, Treatment('v'))", "Intercept C(k)[1] C(k)[2] C(g)[W] C(g)[u]"),
        ("y ~ 0 + a + f + g", "a f[p] f[q] g[u] g[v]"),
        ("y ~ a:f + a:g - 1", "a:f[p] a:f[q] a:g[u] a:g[v]"),
        ("y ~ a * g", "Intercept a g[u] g[v] a:g[u] a:g[v]"),
        ("y ~ f + f:g", "Intercept f[q] f[p]:g[u] f[q]:g[u] f[p]:g[v] f[q]:g[v]"),
        ("y ～ （a ＋ b）＊c － 1", "a b c a:c b:c"),
    ],
)
def test_columns_are_named_and_ordered_as_in_r(formula, names):
    assert lw.fit(formula, DATA).names == names.split()


@pytest.mark.parametrize(
    ("term", "values"),
    [
        *(
            (f"{name}(a)", getattr(np, name)(DATA["a"]))
            for name in ("log", "log10", "log2", "log1p", "exp", "sqrt", "sin", "cos")
        ),
        ("abs(a - 1)", np.abs(DATA["a"] - 1)),
        ("I(-a^2 + 2*b/c - 1e-1)", -(DATA["a"] ** 2) + 2 * DATA["b"] / DATA["c"] - 0.1),
        ("I(a^-2)", DATA["a"] ** -2),
        ("I(a^0.5 * 2^b^c)", DATA["a"] ** 0.5 * 2 ** DATA["b"] ** DATA["c"]),
        ("I(a - b - c / 2 / a)", DATA["a"] - DATA["b"] - DATA["c"] / 2 / DATA["a"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arithmetic(term, values):
    np.testing.assert_allclose(lw.fit(f"y ~ {term}", DATA).coef, np.polyfit(values, DATA["y"], 1)[::-1], rtol=1e-10)


def test_names_in_any_script_stay_apart():
    data = {
        "价格": DATA["y"],
        "x": DATA["a"],
        "ｘ": DATA["b"],
        "a b（`）": DATA["c"],
        "Solar.R": DATA["k"],
        "ऊँचाई": DATA["a"] ** 2,
    }
    fit = lw.fit(r"价格 ~ x + ｘ + `a b（\`）` + Solar.R + ऊँचाई", data)
    assert fit.names[1:] == list(data)[1:]
    assert fit.rank == 6


FACTORS = ["a", "b", "f", "g", "C(k)"]


@given(
    st.lists(st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3, unique=True), min_size=1, max_size=3),
    st.booleans(),
)
def test_coding_agrees_with_formulaic(crossings, intercept):
    formula = "y ~ " + " + ".join("*".join(factors) for factors in crossings) + " - 1" * (not intercept)
    matrix = formulaic.model_matrix(formula, pd.DataFrame(DATA)).rhs
    expected = dict(zip(matrix.columns, np.linalg.lstsq(matrix, DATA["y"])[0], strict=True))
    fit = lw.fit(formula, DATA)

    def by_factors(names, values):
        return {
            frozenset(name.replace("[T.", "[").split(":")): value for name, value in zip(names, values, strict=True)
        }

    assert by_factors(fit.names, fit.coef) == pytest.approx(by_factors(expected, expected.values()), abs=1e-8)


@pytest.mark.parametrize("terms", ["f:g", "a:f + b:g - 1", "f:g + a", "a:f:g + f"])
def test_terms_without_their_margins_span_what_formulaic_spans(terms):
    matrix = formulaic.model_matrix(f"y ~ {terms}", pd.DataFrame(DATA)).rhs.to_numpy(float)
    expected = matrix @ np.linalg.lstsq(matrix, DATA["y"])[0]
    np.testing.assert_allclose(lw.fit(f"y ~ {terms}", DATA).predict(DATA), expected, atol=1e-10)


def test_a_baseline_that_first_appears_in_the_last_batch():
    frame = pd.DataFrame(DATA).sort_values("g", ascending=False)
    batches = (frame.iloc[start : start + 50] for start in range(0, ROWS, 50))
    streamed, whole = lw.fit("y ~ a * g + f:g", batches), lw.fit("y ~ a * g + f:g", DATA)
    assert (streamed.names, streamed.coef.tolist()) == (whole.names, whole.coef.tolist())


def test_levels_seen_only_in_skipped_rows_do_not_count():
    data = {"y": [None, 1, 2, 4, 7, 9], "g": list("abbccd"), "w": [1, 1, 1, 1, 1, 0]}
    assert lw.fit("y ~ g", data, weights="w").names == ["Intercept", "g[c]"]


def test_an_empty_cell_of_an_interaction_is_aliased_and_cannot_be_predicted():
    fit = lw.fit("y ~ f * g", {"y": [1, 2, 3, 5, 8, 9], "f": list("aaaabb"), "g": list("uuvvuu")})
    assert "f[b]:g[v] is aliased" in fit.notes[0]
    np.testing.assert_equal(fit.predict({"f": list("abb"), "g": list("vuv")}), [4, 8.5, np.nan])


def test_an_unseen_level_is_named():
    with pytest.raises(lw.LeastwiseError, match="'g' has the level 'yew'"):
        lw.fit("y ~ g", DATA).at({"g": "yew"})


@pytest.mark.parametrize("rows", [30, 4000, 300_000])
def test_identifiers_are_refused_by_name(rows):
    with pytest.raises(lw.LeastwiseError, match=r"'order'.*identifiers"):
        lw.fit("y ~ .", {"y": np.arange(rows), "order": [f"A-{k}" for k in range(rows)]})


def test_the_dot_leaves_out_the_weights():
    assert lw.fit("y ~ .", {name: DATA[name] for name in "yab"}, weights="b").names == ["Intercept", "a"]


@pytest.mark.parametrize(
    ("formula", "message", "place"),
    [
        ("y ~ a + a^2", "I(a^2)", 9),
        ("y ~ a +", "ends", 7),
        ("y ~ (a + b", "')'", 10),
        ("y ~ a b", "backticks", 6),
        ("y ~ __import__('os')", "'__import__' is not a function", 4),
        ("y ~ I(a[0])", "has '['", 7),
        ("y ~ `a", "Close it", 4),
        ("y ~ 2*a", "Only 0 and 1", 4),
        ("y ~ poly(a, 0)", "whole number", 12),
        ("y ~ poly(a, 2, raw=FALSE)", "plain powers", 19),
        ("y ~ I(2)", "no column", 4),
        ("a + b", "'~'", 0),
        ("价格 ~ a +", "ends", 10),
    ],
)
def test_an_error_points_at_its_place(formula, message, place):
    with pytest.raises(lw.LeastwiseError) as error:
        lw.fit(formula, DATA)
    assert message in str(error.value)
    assert str(error.value).splitlines()[-2:] == [f"    {formula}", f"    {' ' * place}^"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ log(x)", r"log\(x\) has no finite value on row 3, where column 'x' is 0"),
        ("y ~ sqrt(x)", "row 4, where column 'x' is -1"),
        ("y ~ I(1/x)", "row 3"),
        ("y ~ exp(-exp(1000*x))", "row 2"),
        ("y ~ poly(big, 2)", "too large"),
        ("y ~ I((1/big)^2)", "too small"),
        ("y ~ log(g)", "'g' is used as numbers"),
        ("g ~ x", "'g' is used as numbers"),
        ("y ~ y", "both sides"),
        ("y ~ 0", "nothing to estimate"),
        ("y ~ C(g, ref='z')", "baseline 'z'"),
        ("y ~ bgi", "Did you mean 'big'"),
        ("y ~ . - bgi", "Did you mean 'big'"),
    ],
)
def test_refusals_that_depend_on_the_data(formula, message):
    data = {"y": [None, 1, 2, 3], "x": [-5, 1, 0, -1], "big": [1e200] * 4, "g": list("abab")}
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, data)


NAMES = [f"x{k}" for k in range(300)]


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ " + "a + " * 60_000 + "a",
        "y ~ " + "(" * 5000 + "a" + ")" * 5000,
        "y ~ x" + "+x" * 20_000,
        "y ~ I(" + "-" * 5000 + "a)",
        "y ~ I(a" + "^a" * 5000 + ")",
        "y ~ " + "log(" * 5000 + "a" + ")" * 5000,
        "y ~ " + "*".join(NAMES[:40]),
        "y ~ " + ":".join(NAMES),
        f"y ~ ({' + '.join(NAMES)})^20",
        "y ~ " + " + ".join([f"({' + '.join(NAMES[:12])})^12"] * 500),
        "y ~ " + ":".join(f"poly({name}, 30)" for name in "abck"),
    ],
    ids=lambda formula: formula[4:14],
)
def test_limits(formula):
    with pytest.raises(lw.LeastwiseError, match="limit"):
        lw.fit(formula, DATA)


PIECES = [
    *"abgky.01~+-:*^()/,=`' 2",
    "I(",
    "C(",
    "poly(",
    "log(",
    "**",
    "1e999",
    "０",
    "（",
    "\\",
    "\0",
    "\ud800",
    "raw=TRUE",
    "ref=",
]


@given(
    st.one_of(st.text(), st.lists(st.sampled_from(PIECES), max_size=14).map(lambda pieces: "y ~ " + "".join(pieces)))
)
def test_any_text_gives_a_fit_or_our_error(formula):
    try:
        assert lw.fit(formula, {name: values[:40] for name, values in DATA.items()}).n == 40
    except lw.LeastwiseError as error:
        assert str(error).encode()
