"""The one pipeline: which route and how many passes a fit takes, the algebra of moments, and adding an estimator."""

import ast
import shlex
import sys
from graphlib import TopologicalSorter
from types import ModuleType

import numpy as np
import pytest
import scipy.sparse
from conftest import ROOT
from truth import digits, exact_fit, rational

import leastwise as lw
from leastwise.arithmetic import kernel
from leastwise.estimators import least_squares, registry
from leastwise.moments import tally
from leastwise.moments.system import System
from leastwise.opening import open_arrays, open_table
from leastwise.output.plain import plain
from leastwise.output.recipe import command_for
from leastwise.pipeline import fit_rows, pose

needs_kernel = pytest.mark.skipif(lw.kernel_name() == "numpy", reason="no kernel was compiled")


def sample(rows, seed=0):
    random = np.random.default_rng(seed)
    t, x = 1.7e9 + random.random(rows) * 300, random.normal(size=rows)
    return {"t": t, "x": x, "y": (t - 1.7e9) / 100 + x + random.normal(size=rows), "z": random.normal(size=rows)}


def arrays(data):
    return np.column_stack([data["t"], data["x"]]), data["y"]


@needs_kernel
def test_ordinary_data_takes_one_pass_by_the_kernel(passes, monkeypatch):
    monkeypatch.setattr(tally, "precise_moments", None)
    data = sample(20_000)
    assert lw.fit("y ~ t + x", data).digits == lw.fit_xy(*arrays(data)).digits == 15
    assert passes == ["fast", "fast"]


@needs_kernel
def test_clean_arrays_are_not_copied_into_blocks(monkeypatch):
    monkeypatch.setattr("leastwise.design.arrays.ArrayReader._block", None)
    assert lw.fit_xy(*arrays(sample(20_000))).n == 20_000


@needs_kernel
def test_large_arrays_are_shared_between_threads(monkeypatch):
    shares, in_parallel = [], kernel.in_parallel
    monkeypatch.setattr(kernel, "thread_count", lambda: 2)
    monkeypatch.setattr(kernel, "in_parallel", lambda work, jobs: shares.append(len(jobs)) or in_parallel(work, jobs))
    lw.fit_xy(*arrays(sample(400_000)))
    assert shares == [2]


@needs_kernel
@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("y ~ x + I(2*x)", {}, ["fast", "precise"]),
        ("y ~ x", {"errors": "hc3"}, ["fast", "fast"]),
        ("y ~ x", {"method": "gd"}, ["fast"]),
    ],
)
def test_further_passes_are_made_only_when_needed(passes, formula, options, expected):
    lw.fit(formula, sample(20_000), **options)
    assert passes == expected


def test_a_stream_takes_one_precise_pass(passes):
    lw.fit("y ~ x", iter([sample(20_000)]))
    assert passes == ["precise"]


@pytest.mark.parametrize("options", [{"errors": "hc1"}, {"errors": "hac"}, {"cluster": "z"}, {"method": "sgd"}])
def test_rows_that_change_between_passes_are_refused(options):
    class Growing(list):
        rows = 50

        def __iter__(self):
            self.rows += 1
            yield sample(self.rows)

    with pytest.raises(lw.LeastwiseError, match="different rows"):
        lw.fit("y ~ x", Growing([sample(50)]), **options)


def test_a_problem_as_hard_as_filip():
    """Degree 10 on Filip's range: a condition number near 10¹⁵, which leaves the usual tools no digit or few."""
    random = np.random.default_rng(1)
    x = np.round(random.uniform(-8.8, -3.1, 82), 9)
    y = np.round(0.85 + 0.06 * np.tanh(x + 6) + random.normal(size=82) / 300, 4)
    fit = lw.fit("y ~ poly(x, 10)", {"x": x, "y": y})
    exact = exact_fit([[value**k for value in rational(x)] for k in range(1, 11)], y)
    assert digits(fit.coef, exact.coef) >= 15
    assert digits(fit.stderr, exact.stderr) >= 14


def test_subtracted_moments_give_the_fit_of_the_other_rows():
    X, y = arrays(sample(60))
    whole, part = (pose(*open_arrays(X[rows], y[rows], True, None, {}))[0].system for rows in (slice(None), slice(20)))
    estimate = least_squares.solve(System(whole.design, whole.moments - part.moments))
    assert (estimate.n, estimate.digits) == (40, 15)
    assert digits(estimate.coef, exact_fit(X[20:].T, y[20:]).coef) >= 15


def test_several_responses_share_one_pass(passes):
    data = sample(60) | {"t": np.arange(60)}
    fits = fit_rows(*open_table("cbind(y, I(z + 1)) ~ t + x", data, {"errors": "hc1"}))
    assert len(passes) == 3  # the moments, and then each one's errors
    for fit, formula in zip(fits, ["y ~ t + x", "I(z + 1) ~ t + x"], strict=True):
        assert str(fit) == str(lw.fit(formula, data, errors="hc1"))
        assert fit.formula == formula


@pytest.fixture
def shrunk(monkeypatch):
    """The architecture page's example, run as it is printed."""
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    module = ModuleType("shrunk")
    monkeypatch.setitem(sys.modules, "shrunk", module)
    exec(page.partition("## Adding an estimator")[2].split("```")[1].removeprefix("python"), vars(module))
    yield module.Shrunk
    del registry.DEFINED["shrunk"]


def test_an_estimator_with_a_setting_is_one_file(shrunk, run, altitude, tmp_path):
    formula, saved, page = "temperature ~ height", tmp_path / "model.json", tmp_path / "report.html"
    whole = lw.fit(formula, altitude)
    assert lw.fit(formula, altitude, method="shrunk", share=0.25).coef.tolist() == (whole.coef / 4).tolist()
    assert not run("fit", altitude, formula, "--method", "shrunk", "--share", 0.25, "--save", saved).returncode
    assert str(lw.load(saved)) == str(lw.fit(formula, altitude, method=shrunk(0.25)))
    lw.load(saved).report(altitude, page)
    assert "--method shrunk --share 0.25" in page.read_text("utf-8")
    assert "--share is for --method shrunk" in run("fit", altitude, formula, "--share", 0.25).stderr


def test_a_new_estimator_takes_effects_and_groups(shrunk):
    data = sample(60) | {"g": np.arange(60) % 3, "h": np.arange(60) % 2}
    for formula, by in (("y ~ x | g", None), ("y ~ x", "h")):
        half, whole = (lw.fit(formula, data, by=by, method=method) for method in (shrunk(), None))
        np.testing.assert_allclose(2 * half.coef, whole.coef, rtol=1e-14)


@pytest.mark.parametrize(
    "method", [lw.Huber(k=3), lw.GradientDescent(start=[1, -2]), lw.StochasticDescent(batch_size=4, seed=2)]
)
def test_the_reports_command_repeats_every_setting(method, run, altitude, tmp_path):
    fit = lw.fit("temperature ~ height", altitude, method=method)
    words = shlex.split(command_for(fit, str(altitude), "page.html", [], {}))
    assert not run(*words[1:-2], "--save", tmp_path / "model.json").returncode
    again = lw.load(tmp_path / "model.json")
    assert (str(again), plain(again.estimate.settings)) == (str(fit), plain(method.keywords()))


def test_every_key_of_the_json_is_a_declared_attribute():
    data = sample(60) | {"g": np.arange(60) % 3}
    fits = [lw.fit("y ~ 1 | g | x ~ z + t", data), *(lw.fit("y ~ x", data, method=m) for m in registry.SOLVERS)]
    assert {key for fit in fits for key in fit.estimate.record()} <= set(dir(lw.Fit))
    assert (hasattr(fits[0], "r2_within"), hasattr(fits[1], "r2_within")) == (True, False)


def test_no_import_runs_in_a_circle():
    imports = {}
    for path in (ROOT / "src").rglob("*.py"):
        nodes = (node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom))
        name = ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
        imports[name] = {each for n in nodes for alias in n.names for each in (n.module, f"{n.module}.{alias.name}")}
    assert len(list(TopologicalSorter(imports).static_order())) > len(imports)


def test_a_fit_cannot_be_changed():
    fit = lw.fit("y ~ x", sample(30))
    for values in (fit.coef, fit.stderr, fit.estimate.coefficients):
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 0


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_the_minimum_norm_method_matches_the_pseudoinverse(container, tmp_path):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(20, 50)), random.normal(size=20)
    fit = lw.fit_xy(container(X), y, method="minimum-norm")
    np.testing.assert_allclose(fit.coef[1:], np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (y - y.mean()), rtol=1e-9)
    fit.save(tmp_path / "model.json")
    np.testing.assert_allclose(lw.load(tmp_path / "model.json").predict(X), y, rtol=1e-9)
    assert fit.digits is None


def test_every_public_member_has_a_docstring():
    public = [getattr(lw, name) for name in lw.__all__ if name != "__version__"]
    members = [
        (f"{cls.__name__}.{name}", member) for cls in (lw.Fit, lw.Accumulator) for name, member in vars(cls).items()
    ]
    assert [each for each in public if not each.__doc__] == []
    assert [name for name, member in members if "._" not in name and not member.__doc__] == []


def test_no_repeated_option_is_dropped(run, altitude):
    result = run("fit", altitude, "temperature ~ height", "--level", "0.9", "--level", "0.8")
    assert (result.returncode, "--level is given twice" in result.stderr) == (2, True)
