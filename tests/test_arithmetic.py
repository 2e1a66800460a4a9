from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from leastwise.arithmetic import expansion, fixed, limbs
from leastwise.arithmetic.dot import dot
from leastwise.arithmetic.fixed import Fixed
from leastwise.arithmetic.limbs import BASE
from leastwise.moments import cholesky

values = st.floats(-1e12, 1e12).filter(lambda x: x == 0 or abs(x) > 1e-12)
matrices = arrays(float, (3, 3), elements=values)
as_fractions = np.vectorize(Fraction, otypes=[object])


@pytest.fixture(params=["as installed", "no compiler"], autouse=True, scope="module")
def route(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "no compiler":
            patch.setenv("LEASTWISE_KERNEL", "numpy")
            patch.setattr(expansion, "_multiply_in_c", None)
            patch.setattr(cholesky, "_inverse_factor_in_c", None)
            for name in ("span", "cut", "carry"):
                patch.setattr(fixed, name, getattr(limbs, name))
        yield


@given(matrices, matrices)
def test_fixed_sums_and_products_are_exact(a, b):
    x, y, p, q = Fixed.of(a, 200), Fixed.of(b, 200), as_fractions(a), as_fractions(b)
    for got, want in ((x, p), (x + y, p + q), (x - y, p - q), (x * y, p * q), (x @ y @ x, p @ q @ p)):
        assert got.fractions() == want.ravel().tolist()
        assert np.abs(got.limbs).max() <= 0.51 * BASE
        np.testing.assert_allclose(got.floats(), want.astype(float), rtol=5e-16)
        rest = want[0]
        for part in got[0].expansion(3):
            assert part.tolist() == rest.astype(float).tolist()
            rest = rest - as_fractions(part)


@pytest.mark.parametrize("height", [0, 1, 40, 200])
def test_fixed_products_are_exact_at_any_size(height):
    whole = np.random.default_rng(height).integers(-(2**52), 2**52, (height, 3))
    x, exact = Fixed.of(whole.astype(float), 0), whole.astype(object)
    assert x.inner(x).fractions() == (exact @ exact.T).ravel().tolist()


@pytest.mark.parametrize("count", [1, 2, 7, 20])
@pytest.mark.parametrize("gap", [1, 1e-4])
def test_the_inverse_cholesky_factor_whitens_within_the_bound(count, gap):
    random = np.random.default_rng(count)
    X = random.normal(size=(60, 1)) + gap * random.normal(size=(60, count))
    gram = X.T @ X
    factor = cholesky.inverse_cholesky(np.where(np.tri(count), gram, np.nan).copy("F"))
    assert not np.triu(factor, 1).any()
    defect = as_fractions(factor) @ as_fractions(gram) @ as_fractions(factor).T - np.eye(count, dtype=int)
    spread = np.abs(factor) @ np.sqrt(gram.diagonal())
    assert np.linalg.norm(defect.astype(float), 2) <= 4 * (count + 2) * 2.0**-53 * (spread @ spread)


@pytest.mark.parametrize("gram", [[[0]], [[-1]], [[1, 1], [1, 1]], [[1, 2], [2, 1]], [[np.nan]], [[1e-250]]])
def test_there_is_no_cholesky_factor_unless_the_matrix_is_positive(gram):
    assert cholesky.inverse_cholesky(np.array(gram, float)) is None


def test_long_products_of_the_largest_limbs_are_exact():
    row = Fixed(np.full((9, 1, 10_001), 2.0**19 + 10_001), 0)
    assert row.inner(row).fractions() == [row[:, :1].fractions()[0] ** 2 * 10_001]


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=5))
def test_integers_are_held_exactly(whole):
    assert sum(map(as_fractions, expansion.of(np.array(whole)))).tolist() == whole
    assert Fixed.of_sums(np.array([whole]), 0).fractions() == whole


@given(values.filter(bool), values.filter(bool), st.sampled_from([2, 4]))
def test_expansions_keep_their_bits(a, b, terms):
    x, y = (np.array([a]),), (np.array([b]),)
    value, exact = expansion.divide(x, y, terms), Fraction(a) / Fraction(b)
    for _ in range(8):
        value, exact = expansion.multiply(value, x, terms), exact * Fraction(a)
    value = expansion.add(value, value, terms)
    assert abs(sum(Fraction(part[0]) for part in value) / (2 * exact) - 1) < 2.0 ** (-50 * terms)


@pytest.mark.parametrize("doubles", [2, 3, 4])
def test_long_products_of_expansions_are_those_of_numpy(doubles):
    x = power = (np.random.default_rng(0).normal(size=400)[::2],)
    for other in (x, x, None, None):
        expected = expansion._multiply(power, other or power, doubles)
        power = expansion.multiply(power, other or power, doubles)
        assert np.array_equal(power, expected)


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 7, 40]), st.sampled_from([0, 1e3, 1e7, 1e15]), st.integers(0, 120))
def test_dot_products_are_correctly_rounded(seed, width, offset, span):
    random = np.random.default_rng(seed)
    units = 10.0 ** random.integers(-span, span + 1, width)
    x = np.vstack([np.ones(50), (offset + random.standard_cauchy((width, 50))) * units[:, None]])
    tails = {1: (x[1] * random.random(50) * 2.0**-54,)}
    slopes = random.normal(size=width) / units * (random.random(width) < 0.9)
    theta = np.append(-offset * (slopes @ units), slopes) * [[1], [2.0**-55], [2.0**-110]]
    exact = as_fractions(x)
    exact[1] += as_fractions(tails[1][0])
    assert dot(x, tails, theta).tolist() == (as_fractions(theta).sum(axis=0) @ exact).astype(float).tolist()
