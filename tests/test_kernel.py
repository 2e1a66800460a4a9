"""Every instruction set that this machine runs, against rational arithmetic. .ci/run repeats these under sanitizers."""

import os
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from truth import dot, rational

import leastwise as lw
from leastwise.arithmetic import kernel
from leastwise.arithmetic.dot import kernel_sums, paired
from leastwise.design.block import ONE, Key
from leastwise.moments.kernel import kernel_moments

if not kernel.instruction_sets():
    pytest.skip("the C kernel was not compiled", allow_module_level=True)

from leastwise.arithmetic import _kernel


@pytest.fixture(params=list(kernel.instruction_sets()), autouse=True, scope="module")
def instruction_set(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEASTWISE_KERNEL", request.param)
        yield request.param


def moments_of(columns, weights=None, exact=True):
    keys = (ONE, *map(Key, range(len(columns))))
    return kernel_moments(keys, columns, {}, weights, np.zeros(len(keys)), exact)


def check_within_bound(columns, weights=None):
    """Each of the kernel's tasks."""
    w = [1] * len(columns[0]) if weights is None else rational(weights)
    exact = [[Fraction(1)] * len(w), *map(rational, columns)]
    products = np.array([[dot(a, b, w) for b in exact] for a in exact])
    for is_exact, loosest in ((True, 2.0**-87), (False, 2.0**-36)):
        moments, low, high = moments_of(columns, weights, is_exact)
        assert low[1:].tolist() == [column.min() for column in columns]
        assert high[1:].tolist() == [column.max() for column in columns]
        units = np.array([Fraction(2) ** -int(scale) for scale in moments.scale])
        noise, found = moments.noise(np.eye(len(exact))), np.reshape(moments.gram.fractions(), products.shape)
        assert (np.abs(found - products * np.outer(units, units)) <= np.outer(noise, noise)).all()
        assert (noise**2 <= loosest * moments.norms**2).all() or (weights is not None and not is_exact)

    theta = np.cos(np.arange(len(columns))) / [float(abs(max(column, key=abs))) or 1 for column in exact[1:]]
    sums = [dot(row, rational(theta)) for row in zip(*exact[1:], strict=True)]
    found = kernel_sums(columns, paired(np.append(0, theta)[None]))[0]
    assert not np.isnan(found).all()  # which a tie or a zero is
    assert all(np.isnan(value) or value == float(total) for value, total in zip(found, sums, strict=True))
    frame = np.tile([0.0, 1.0], (len(columns) + (weights is not None), 1))
    if 1e-100 < np.abs(theta).min() <= np.abs(theta).max() < 1e100 and 1e-100 < max(w) < 1e100:
        parts = kernel.residual_products(columns, weights, frame, theta)
        norms = np.sqrt(products.diagonal()[1:].astype(float))
        errors = np.sum([rational(part) for part in parts], axis=0) - products[1:, 1:] @ rational(theta)
        assert (np.abs(errors) <= 2.0**-87 * norms * (norms @ np.abs(theta))).all()


@pytest.mark.parametrize("rows", [1, 2, 7, 8, 9, 127, 128, 129, 255, 257, 511, 512, 513, 1030])
def test_ragged_tails(rows):
    random = np.random.default_rng(rows)
    columns = [random.normal(size=rows) for _ in range(rows % 4 + 1)]
    check_within_bound(columns)
    check_within_bound(columns, random.lognormal(0, 5, rows))


@given(st.integers(0, 2**32), st.sampled_from([0, 1e3, 1e12]), st.integers(-250, 250), st.booleans())
def test_the_error_bound_holds(seed, offset, magnitude, weighted):
    random = np.random.default_rng(seed)
    rows = int(random.integers(1, 300))
    columns = [(offset + random.normal(size=rows)) * 10.0**magnitude, random.standard_cauchy(rows) ** 3]
    check_within_bound(columns, random.lognormal(magnitude, 10, rows) if weighted else None)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
@pytest.mark.parametrize("step", [1, 3, -1])
def test_types_and_strides(dtype, step):
    values = (np.random.default_rng(0).random(1800) * 200 - 100 * (dtype[0] in "fi")) // (100 if dtype == "?" else 1)
    check_within_bound([values.astype(dtype)[::step][:600]])


@pytest.mark.parametrize("width", [2, 3, 11])
def test_columns_that_lie_side_by_side(width):
    X = np.random.default_rng(0).normal(size=(530, 70))
    check_within_bound(list(X[::-1, -width:].T))


def test_unaligned_input():
    packed = np.zeros(600, [("flag", "u1"), ("value", "f8")])
    packed["value"] = np.random.default_rng(0).normal(size=600)
    check_within_bound([packed["value"]])


@pytest.mark.parametrize("stray", [0.0, -1e9, 1e250])
def test_a_value_that_the_sample_misses(stray):
    column = 1e9 + np.random.default_rng(0).normal(size=700)
    column[1] = stray
    check_within_bound([column])


@pytest.mark.parametrize("width", [95, 96, 97, 200])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("exact", [False, True])
def test_wide_input_crosses_bands(width, weighted, exact):
    random = np.random.default_rng(0)
    X, w = random.integers(-1000, 1000, (600, width)), random.integers(1, 9, 600) if weighted else np.ones(600, int)
    moments = moments_of(list(X.astype(float).T), w if weighted else None, exact)[0]
    found = np.ldexp(moments.floats, moments.scale[:, None] + moments.scale)
    assert np.array_equal(found[1:, 1:], X.T @ (X * w[:, None]))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 1, 599])
def test_declines_what_is_not_finite(bad, row):
    column = np.arange(600.0)
    column[row] = bad
    assert moments_of([column]) is None
    assert moments_of([column], exact=False) is None


def accumulate(name, inputs, start, stop, count=1):
    totals, frame = np.zeros((count, count, 2)), np.array([[0.0, 1]] * count)
    assert _kernel.run(name, inputs, False, start, stop, frame, np.zeros((count, 2)), totals)
    return totals


def test_empty_input(instruction_set):
    assert not accumulate(instruction_set, (np.empty(0),), 0, 0).any()
    assert not accumulate(instruction_set, (np.ones(5),), 5, 5).any()


@pytest.mark.parametrize(
    "arguments",
    [
        ((np.ones(4),), 0, 5),
        ((np.ones(4),), -1, 2),
        ((np.ones((2, 2)),), 0, 2),
        ((np.ones(4, complex),), 0, 4),
        ((np.ones(4),), 0, 4, 2),
        ((), 0, 0),
        ((np.ones((0, 4)),), 0, 4),
    ],
)
def test_refuses_buffers_that_do_not_match(instruction_set, arguments):
    with pytest.raises(ValueError):
        accumulate(instruction_set, *arguments)


def test_threads_stay_within_the_usable_processors(monkeypatch):
    from leastwise.support.threads import thread_allowance, thread_count

    monkeypatch.setenv("LEASTWISE_THREADS", "4096")
    assert 1 <= thread_count() <= os.cpu_count()
    with thread_allowance(1):
        assert thread_count() == 1


def test_the_kernel_in_use_is_named(instruction_set):
    assert lw.kernel_name() == instruction_set


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_a_survey_passes_over_gaps_and_describes_the_other_rows(instruction_set, seed, is_weighted):
    random = np.random.default_rng(seed)
    rows = int(random.integers(2000, 4000))
    wide = random.integers(-99, 99, (rows, 70)).astype(float)  # its first columns lie side by side
    columns = [np.broadcast_to(1.0, rows), *wide.T[:4], np.float32(wide[:, 4] / 4), wide[:, 5].astype(np.int16)]
    weights = random.integers(1, 9, rows) / 2
    is_gap = np.zeros(rows, bool)
    spoilers = [(columns[1], np.nan), (columns[3], np.inf), (columns[5], -np.inf)]
    for column, value in spoilers + [(weights, bad) for bad in (0, -1, np.nan, np.inf) if is_weighted]:
        spoilt = random.integers(rows, size=seed)
        column[spoilt], is_gap[spoilt], columns[2][spoilt] = value, True, 1e300
    for spoilt in [slice(0, 1), slice(500, 1600), slice(-1, None)][: seed % 4]:
        columns[4][spoilt], is_gap[spoilt] = np.nan, True
    inputs = [*columns, weights] if is_weighted else columns
    frame = np.array([[0, 2.0**-k] for k in range(len(inputs))])
    (high, low), survey = kernel.surveyed_products(
        lambda start, stop: [each[start:stop] for each in inputs], [0, 1700, 1701, rows], is_weighted, frame
    )
    kept = np.array([each[~is_gap] for each in inputs], float)
    scaled = kept * frame[:, 1:]
    assert np.array_equal(high + low, scaled[:7] * (scaled[-1] if is_weighted else 1) @ scaled[:7].T)
    assert np.array_equal(survey.gaps, np.flatnonzero(is_gap))
    assert np.array_equal(survey.extremes.T, [kept.min(axis=1), kept.max(axis=1)])
    assert np.array_equal(survey.sums, kept.sum(axis=1))
    assert np.array_equal(survey.has_fractions, (kept % 1).any(axis=1))
    assert survey.log_weights == pytest.approx(np.log(kept[-1]).sum() if is_weighted else 0, rel=1e-13)
