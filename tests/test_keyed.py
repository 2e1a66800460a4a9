"""Names and sums by group."""

from functools import reduce
from operator import add

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.data.categories import as_grouping
from leastwise.moments.keyed import Codebook, HashTable, Index, KeyedSums
from leastwise.support.hashing import combined


@pytest.fixture(params=["default", "numpy"])
def route(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setenv("LEASTWISE_KERNEL", "numpy")


def codebook(*blocks):
    return reduce(add, (Codebook.of(as_grouping("g", pl.Series(cells), ())[0])[0] for cells in blocks))


@pytest.mark.parametrize(
    ("blocks", "levels"),
    [
        ([[10, 2, 2], [2, -1], ["10", "3"]], ["-1", "2", "3", "10"]),
        ([["b", "a"], ["a"], ["c", "b"], ["a"], ["a", "d"]], ["a", "b", "c", "d"]),
        ([[1.5, 10.0], [2.0, 1.5]], ["1.5", "2", "10"]),
    ],
)
def test_codebooks_merge_into_ordered_levels(blocks, levels):
    assert list(codebook(*blocks).named().values()) == levels


def test_a_declared_order_comes_first():
    assert list(codebook(["low", "high"], ["mid"]).named(["low", "mid", "high"]).values()) == ["low", "mid", "high"]


def test_a_codebook_grows_with_the_levels_and_not_the_blocks():
    assert sum(len(run.keys) for run in codebook(*[[1, 2, 3]] * 100).runs) <= 6


@pytest.mark.parametrize("keys", [[3, 4, 7], [-(2**63), 5, 2**63 - 1], [0]])
def test_an_index_finds_keys_whether_dense_or_scattered(route, keys):
    index = Index(np.array(keys))
    assert index.find(np.array([*keys[::-1], keys[0]])).tolist() == [*range(len(keys))[::-1], 0]
    assert index.find(np.array([6, keys[0], 99, -1])).tolist() == [-1, 0, -1, -1]


@pytest.mark.parametrize("batch", [lambda k: [1, 2, 3, 4], lambda k: [7], lambda k: [k % 5, 9, 10]])
def test_sums_grow_with_the_keys_and_not_the_blocks(batch):
    sums = reduce(add, (KeyedSums.of(np.array(batch(k)), np.ones((1, len(batch(k))))) for k in range(100)))
    assert sum(len(keys) for keys, _ in sums.runs) <= 14


def test_combinations_of_small_keys_are_distinct():
    assert len(set(combined(list(np.indices((40, 40, 40)).reshape(3, -1))))) == 40**3


@pytest.mark.parametrize("step", [1, 3, 2**40 + 1])
def test_sums_by_key(route, step):
    random = np.random.default_rng(0)
    keys, values = random.integers(-3000, 3000, 9000) * step, random.integers(99, size=(9000, 11)).astype(float).T
    found, sums = (KeyedSums.of(keys[:5000], values[:, :5000]) + KeyedSums.of(keys[5000:], values[:, 5000:])).totals()
    want = pl.DataFrame(values.T).group_by(pl.Series("key", keys)).sum().sort("key").to_numpy()
    assert (want == np.vstack([found, sums]).T).all()


@pytest.mark.skipif(lw.kernel_name() == "numpy", reason="nothing was compiled")
def test_a_hash_table_keeps_its_numbers_as_it_grows():
    random, table, numbers = np.random.default_rng(0), HashTable(), {}
    for size in (0, 1, 5, 300, 2, 4000):
        keys = random.integers(-900, 900, size) << 40
        assert table.find(keys).tolist() == [numbers.get(key, -1) for key in keys]
        assert table.add(keys).tolist() == [numbers.setdefault(key, len(numbers)) for key in keys]
    assert table.keys.tolist() == list(numbers)


def test_groups_refuse_a_total_of_rows_in_several_files(tmp_path):
    values = np.random.default_rng(0).uniform(1, 9, (60, 2)).round(2)
    data = pl.DataFrame(np.vstack([values, values.sum(axis=0).round(2)]), ["x", "y"])
    data = data.with_columns(g=pl.Series(["a", "b"] * 30 + ["a"]))
    data[:30].write_csv(tmp_path / "1.csv")
    data[30:].write_csv(tmp_path / "2.csv")
    with pytest.raises(lw.LeastwiseError, match="or a total"):
        lw.fit_by("y ~ x", sorted(tmp_path.iterdir()), "g")
