import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.output import saving
from leastwise.result import Fit

SAMPLES = Path(__file__).parent / "saved"


def table(rows):
    k = np.arange(rows)
    x = 1.7e9 + k * 37 % 101
    return {
        "y": np.sin(k) + k % 3,
        "x": x,
        "twin": 2 * x,
        "g": np.array(["a", "海", "c"])[k % 3],
        "w": 1 + k % 4,
        "firm": k % 7,
        "t": k,
        "start": np.where(k % 7 < 3, 3, 9),
        "gappy": np.where(k % 6, np.cos(k), np.nan),
        "day": np.datetime64("2024-01-01") + (k * k % 53).astype("m8[D]"),
    }


DATA = table(50)
FITS = {
    "formula": lambda: lw.fit(
        "y ~ poly(x, 2) + twin + C(g, ref='c') * day", DATA, weights="w", cluster="firm", level=0.9
    ),
    "dot": lambda: lw.fit("y ~ . - 1 - day - t - start - gappy", DATA, errors="hac"),
    "arrays": lambda: lw.fit_xy(DATA["x"], DATA["y"]),
    "descent": lambda: lw.fit("y ~ w", DATA, method=lw.GradientDescent(0.01, max_steps=5)),
    "stochastic": lambda: lw.fit("y ~ x + g", DATA, method="sgd"),
    "terms": lambda: lw.fit(
        "log(y + 2) ~ ns(x, 3) + month(day) + lag(w) + offset(scale(w))", DATA, where="firm > 0", smearing=True
    ),
    "absorbed": lambda: lw.fit("y ~ day | firm + g", DATA, cluster=["firm", "w"]),
    "instruments": lambda: lw.fit("y ~ g | w ~ day + x", DATA, errors="hc1"),
    "lasso": lambda: lw.fit("y ~ x + g", DATA, method="lasso", folds=3),
    "validated": lambda: lw.fit("y ~ x + g", DATA, folds="firm"),
    "quantile": lambda: lw.fit("y ~ x + g", DATA, method=lw.Quantile(0.3)),
    "huber": lambda: lw.fit("y ~ x + g", DATA, method="huber"),
    "minimum-norm": lambda: lw.fit("y ~ x + twin", DATA, method="minimum-norm"),
    "bootstrap": lambda: lw.fit("y ~ w + g", DATA, cluster="firm", bootstrap=99),
    "cr2": lambda: lw.fit("y ~ w | g", DATA, cluster="firm", errors="cr2"),
    "trends": lambda: lw.fit("y ~ w | firm[t]", DATA, errors="driscoll-kraay", time="t"),
    "staggered": lambda: lw.fit("y ~ sunab(start, w) | firm + w", DATA, cluster="firm"),
    "series": lambda: lw.fit("y ~ t", DATA, time="t"),
    "noise": lambda: lw.fit("y ~ t + g", DATA, time="t", noise="ar1"),
    "filled": lambda: lw.fit("y ~ gappy + C(firm)", DATA, method="ridge", fill=True, pool=8, free="gappy"),
}


@pytest.mark.filterwarnings("ignore:The intervals are undefined")
@pytest.mark.parametrize("kind", FITS)
def test_a_saved_model_loads_identically(kind, tmp_path):
    fit = FITS[kind]()
    fit.save(tmp_path / "a.json")
    loaded = lw.load(tmp_path / "a.json")
    assert (str(loaded), loaded.to_dict()) == (str(fit), fit.to_dict())
    np.testing.assert_equal(loaded.predict(DATA), fit.predict(DATA))
    np.testing.assert_equal(loaded.predict_interval(DATA), fit.predict_interval(DATA))
    loaded.save(tmp_path / "b.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


# What each sample gave in the release that saved it.
EXPECTED = json.loads((SAMPLES / "expected.json").read_text("utf-8"))


def answers_of(fit):
    new = {name: values[:3] for name, values in (DATA | {"pi": DATA["firm"] + 1}).items()}
    return [
        *fit.coef,
        *fit.stderr,
        fit.n,
        fit.f,
        fit.aic,
        *fit.predict(new),
        *fit.predict_interval(new, weight=1).ravel(),
    ]


def later_answers_of(fit):
    """What format 3 added."""
    series = fit.forecast(2).drop("time").to_numpy().ravel() if fit.formula == "y ~ t" else []
    return [*fit.p, *(fit.p_bootstrap if fit.estimate.design.spec.bootstrap else []), *series]


@pytest.mark.filterwarnings("ignore:The intervals are undefined")
@pytest.mark.parametrize("sample", EXPECTED)
def test_the_released_samples_open_whole(sample, tmp_path):
    lw.load(SAMPLES / f"{sample}.json").save(tmp_path / "again.json")
    for fit in map(lw.load, [SAMPLES / f"{sample}.json", tmp_path / "again.json"]):
        assert (fit.names, fit.notes) == (EXPECTED[sample]["names"], EXPECTED[sample]["notes"])
        np.testing.assert_allclose(answers_of(fit), np.array(EXPECTED[sample]["numbers"], float), rtol=1e-11)
        if "later" in EXPECTED[sample]:
            np.testing.assert_allclose(later_answers_of(fit), np.array(EXPECTED[sample]["later"], float), rtol=1e-9)


GROUPS = {
    "version-2-groups": {"errors": "hc1"},
    "version-3-groups": {"errors": "hc1"},
    "version-3-clustered-groups": {"cluster": "firm"},
    "version-3-ridge-groups": {"method": "ridge", "alpha": 0.1},
}


@pytest.mark.parametrize("sample", GROUPS)
def test_the_released_samples_of_many_fits_open_whole(sample):
    loaded, fits = lw.load(SAMPLES / f"{sample}.json"), lw.fit_by("y ~ x", DATA, by="g", **GROUPS[sample])
    np.testing.assert_allclose([loaded.coef, loaded.stderr], [fits.coef, fits.stderr], rtol=1e-12)
    np.testing.assert_allclose(loaded.predict(DATA), fits.predict(DATA), rtol=1e-12)


@pytest.mark.parametrize("kind", ["bootstrap", "validated", "filled", "noise", "staggered"])
def test_a_process_that_has_made_no_fit_finds_every_section(kind, command):
    shown = command("show", SAMPLES / f"version-3-{kind}.json")
    assert shown.stdout.strip() == str(lw.load(SAMPLES / f"version-3-{kind}.json")), shown.stderr


def test_a_saved_model_holds_no_rows():
    small, large = (saving.to_text(lw.fit("y ~ x + g", table(rows))) for rows in (50, 2000))
    assert len(large) < 1.1 * len(small)
    assert not any(repr(value) in small for value in DATA["y"][1:].tolist())


def test_reformatting_does_no_harm(write):
    document = json.loads(
        saving.to_text(FITS["formula"]()),
        parse_float=lambda text: int(float(text)) if text.endswith(".0") else float(text),
    )
    assert lw.load(write(json.dumps(document, sort_keys=True, ensure_ascii=False))).n == 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-200], "damaged"),
        (lambda text: text.replace('"n": 50', '"n": 51'), "checksum"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "version 4.*Upgrade"),
        (lambda text: "y,x\n1,2\n", "not a leastwise model"),
        (lambda text: '{"a":' * 100_000, "damaged"),
        (lambda text: "", "not a leastwise model"),
    ],
)
def test_damage_is_refused(write, change, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.load(write(change(saving.to_text(FITS["arrays"]()))))


JUNK = st.sampled_from(
    [None, True, -1, 0, 3, 1e308, 10**400, "", "AAAA", "y ~ (", "\x1b[2J", [], [[]], [1, "a"], {}, {"a": 1}]
)


@given(st.sampled_from(list(EXPECTED)), st.data())
def test_any_altered_model_works_or_gives_our_error(sample, data):
    document = json.loads((SAMPLES / f"{sample}.json").read_text("utf-8"))
    holder, key = document, "model"
    while isinstance(holder[key], dict | list) and holder[key] and (key == "model" or data.draw(st.integers(0, 5))):
        holder = holder[key]
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
    assert Fit(*saving.from_text(json.dumps(document), "model")).names == EXPECTED[sample]["names"]
    holder[key] = data.draw(JUNK)
    document["checksum"] = saving.checksum(document["model"])
    try:
        fit = Fit(*saving.from_text(json.dumps(document), "model"))
        assert "\x1b" not in str(fit)
        assert len(fit.predict(DATA)) == 50
    except lw.LeastwiseError as error:
        assert "\x1b" not in str(error)
