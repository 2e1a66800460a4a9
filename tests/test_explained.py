"""A result says what was asked for, and why a value is absent."""

import math

import leastwise as lw

DATA = {"y": [1.0, 3, 2, 5, 4, 7, 9, 8], "x": [1.0, 2, 3, 4, 5, 6, 7, 8], "g": list("abababab")}


def test_a_summary_names_the_free_terms(tmp_path):
    lw.fit("y ~ x + g", DATA, method=lw.Lasso(0.1, free=["x"])).save(tmp_path / "m.json")
    assert "Not penalised x " in " ".join(lw.load(tmp_path / "m.json").summary().split())
    assert "Not penalised" not in lw.fit("y ~ x + g", DATA, method=lw.Lasso(0.1)).summary()


def test_an_undefined_coverage_has_its_reason():
    assert lw.fit("y ~ x", DATA).score(DATA).notes == ()
    for options, reason in (({"weights": "x"}, "a weight"), ({"method": lw.Lasso(0.1)}, "interval needs")):
        score = lw.fit("y ~ x", DATA, **options).score(DATA)
        assert math.isnan(score.coverage)
        assert reason in score.notes[0]


def test_a_point_shows_the_level_asked_for():
    fit = lw.fit("y ~ x + g", DATA, pool=2, fill=True)
    assert fit.at({"x": 2, "g": "new"}).values == {"x": 2, "g": "new"}
    assert fit.at({"x": 2, "g": None}).values["g"] == "(missing)"


def test_a_new_level_can_be_plotted(tmp_path):
    lw.fit("y ~ g", DATA, pool=2).save_plot(DATA, tmp_path / "p.svg", at=[{"g": "new"}])
    assert b"<svg" in (tmp_path / "p.svg").read_bytes()
