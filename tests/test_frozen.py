from dataclasses import field, replace

import pytest

from leastwise.support.frozen import frozen


@frozen
class Pair:
    first: int
    second: str = "a"
    cache: dict = field(default_factory=dict, compare=False, repr=False)


@frozen(kw_only=True)
class Triple(Pair):
    third: int


def test_values_compare_and_hash_by_their_class_and_fields():
    assert {Pair(1), Pair(1, cache={1: 2}), replace(Pair(1), second="b")} == {Pair(1, "a"), Pair(1, "b")}
    assert Triple(1, third=2) not in (Pair(1), Triple(1, third=3), (1, "a", 2))
    assert repr(Triple(1, third=2)) == "Triple(first=1, second='a', third=2)"
    with pytest.raises(TypeError):
        Triple(1, "a", {}, 2)
