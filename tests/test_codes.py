"""Numbers that stand for a missing value."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.design.missing_codes import Tails

AGES = [23.0, 61, 35, 47, 52, 29, 44, 38, 65, 18]
ANOMALIES = [-3.1, 2.4, -0.7, 5.2, -4.9, 1.3, 0.2, -2.6]


def cautions(values, **options):
    data = {"y": np.array(values), "x": np.arange(len(values)) % 5}
    return [caution for caution in lw.fit("y ~ x", data, **options).cautions if "--missing" in caution]


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (AGES, [-1, -1]),
        (AGES, [-9900, -9900]),
        (AGES, [-9, -8, -1, -1]),
        (AGES, [99, 99]),
        (AGES, [998, 999, 999]),
        (AGES, [99999999, 99999999]),
        (AGES, [-9999]),
        ([0, *AGES], [-1, -1]),
        ([1, 2, 3, 4, 5, 3], [-9, -9]),
        (ANOMALIES, [-99.9, -99.9]),
        (ANOMALIES, [-200, -200]),
        (ANOMALIES, [9.969209968386869e36] * 2),
    ],
)
def test_codes_are_known_by_their_shape(values, codes):
    (caution,) = cautions([*values, *codes])
    named = [word.removeprefix("--missing=") for word in caution.rstrip(".").split() if word.startswith("--")]
    assert set(map(float, named)) == set(codes)
    assert f"{len(codes)} row" in caution
    assert not cautions([*values, *codes], missing=named)


@pytest.mark.parametrize(
    "values",
    [
        [-1, 1] * 4,
        [-1, 0, 1] * 3,
        [-2, -1, 0, 1, 2] * 2,
        [-3, -1, 1, 3] * 2,
        [*range(-3, 30), -3],
        [*AGES, -1],
        [*range(60, 100), 99],
        [*AGES, 500, 500],
    ],
)
def test_ordinary_values_get_no_caution(values):
    assert not cautions(values)


@given(
    st.lists(st.lists(st.sampled_from([-999, -9, -8, -7, -2, -1, 0, 3.5, 40, 99, 998, 999]), min_size=1), min_size=1)
)
def test_batches_make_no_difference(batches):
    def tails(values):
        return Tails.of(np.array(values, float), float(min(values)), float(max(values)))

    merged, whole = reduce(Tails.merge, map(tails, batches)), tails([value for each in batches for value in each])
    assert [list(tail.items()) for tail in merged] == [list(tail.items()) for tail in whole]


def test_a_code_is_judged_against_all_the_batches():
    first, second = {"y": [-1, -1, 20, 50], "x": [1, 2, 3, 5]}, {"y": [-0.5, 3, 9], "x": [1, 2, 4]}
    assert "--missing=-1" in " ".join(lw.fit("y ~ x", [first, first]).cautions)
    assert "--missing" not in " ".join(lw.fit("y ~ x", [first, second]).notes)
