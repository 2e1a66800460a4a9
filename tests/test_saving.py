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
        "day": np.datetime64("2024-01-01") + (k * k % 53).astype("m8[D]"),
    }


DATA = table(50)
FITS = {
    "formula": lambda: lw.fit(
        "y ~ poly(x, 2) + twin + C(g, ref='c') * day", DATA, weights="w", cluster="firm", level=0.9
    ),
    "dot": lambda: lw.fit("y ~ . - 1", DATA, errors="hac"),
    "arrays": lambda: lw.fit_xy(DATA["x"], DATA["y"]),
    "descent": lambda: lw.fit("y ~ w", DATA, method=lw.GradientDescent(0.01, max_steps=5)),
    "stochastic": lambda: lw.fit("y ~ x + g", DATA, method="sgd"),
}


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


@pytest.mark.parametrize("kind", FITS)
def test_the_released_samples_open_whole(kind):
    loaded, fit = lw.load(SAMPLES / f"version-1-{kind}.json"), FITS[kind]()
    assert (loaded.names, loaded.n, loaded.errors, loaded.converged) == (fit.names, fit.n, fit.errors, fit.converged)
    np.testing.assert_allclose(loaded.predict(DATA), fit.predict(DATA), rtol=1e-6)
    np.testing.assert_allclose(loaded.predict_interval(DATA), fit.predict_interval(DATA), rtol=1e-9)
    np.testing.assert_allclose([*loaded.stderr, loaded.f, loaded.aic], [*fit.stderr, fit.f, fit.aic], rtol=1e-9)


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
        (lambda text: text.replace('"version": 2', '"version": 3'), "version 3.*Upgrade"),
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


@given(st.sampled_from(list(FITS)), st.booleans(), st.data())
def test_any_altered_model_works_or_gives_our_error(kind, is_old, data):
    old = SAMPLES / f"version-1-{kind}.json"
    document = json.loads(old.read_text("utf-8") if is_old else saving.to_text(lw.load(old)))
    holder, key = document, "model"
    while isinstance(holder[key], dict | list) and holder[key] and (key == "model" or data.draw(st.integers(0, 5))):
        holder = holder[key]
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
    assert Fit(*saving.from_text(json.dumps(document), "model")).n == 50
    holder[key] = data.draw(JUNK)
    document["checksum"] = saving.checksum(document["model"])
    try:
        fit = Fit(*saving.from_text(json.dumps(document), "model"))
        assert "\x1b" not in str(fit)
        assert len(fit.predict(DATA)) == 50
    except lw.LeastwiseError as error:
        assert "\x1b" not in str(error)
