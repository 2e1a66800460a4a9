"""The bootstrap's draws, against refitting the rows for every pattern of signs."""

from itertools import product

import numpy as np
import pytest

from leastwise.inference.wild import ClusterMoments, is_enumerated


def refitted_p(X, y, cluster, R, r):
    """For Rβ = r, with the clusters numbered from zero."""
    bread, members = np.linalg.pinv(X.T @ X, 1e-12), np.eye(cluster.max() + 1)[cluster].T

    def wald(y):
        beta = bread @ X.T @ y
        scores = members @ (X * (y - X @ beta)[:, None]) @ bread @ R.T
        return (R @ beta - r) @ np.linalg.solve(scores.T @ scores, R @ beta - r)

    beta = bread @ X.T @ y
    null = X @ (beta - bread @ R.T @ np.linalg.solve(R @ bread @ R.T, R @ beta - r))
    draws = [wald(null + (signs @ members) * (y - null)) for signs in product([1, -1], repeat=len(members))]
    return np.mean(np.array(draws) >= wald(y) * (1 - 1e-9))


def sample(seed, clusters, width=3):
    """Orthonormal columns, and a response whose true coefficients are zero."""
    random, cluster = np.random.default_rng(seed), np.arange(clusters).repeat(2 + np.arange(clusters) % 7)
    columns = random.normal(size=(clusters, width + 1))[cluster] + random.normal(size=(len(cluster), width + 1))
    return np.linalg.qr(columns[:, 1:])[0], columns[:, 0], cluster


def moments_of(Q, y, cluster):
    members, residuals = np.eye(cluster.max() + 1)[cluster], y - Q @ (Q.T @ y)
    return ClusterMoments(np.einsum("ng,ni,nj->gij", members, Q, Q), members.T @ (Q * residuals[:, None]))


@pytest.mark.parametrize("width", [3, 6])
@pytest.mark.parametrize("equations", [1, 3])
def test_every_pattern_is_a_refit(width, equations):
    Q, y, cluster = sample(width + equations, 8, width)
    R, r = np.eye(equations, width), np.full(equations, 0.3)
    assert moments_of(Q, y, cluster).p_value(R, R @ Q.T @ y - r, 256, 0) == refitted_p(Q, y, cluster, R, r)


def test_patterns_are_enumerated_once_the_draws_suffice():
    assert is_enumerated(8, 256)
    assert not is_enumerated(8, 255)


@pytest.mark.parametrize("value", [1e3, 1e6, 1e12, 1e40])
def test_the_data_ties_with_itself_however_large_its_t(value):
    assert moments_of(*sample(0, 8)).p_value(np.eye(1, 3), np.array([value]), 256, 0) == 2 / 256


def test_random_draws_approach_every_pattern():
    moments, hypothesis = moments_of(*sample(0, 15)), (np.eye(1, 3), np.array([2.0]))
    exact = moments.p_value(*hypothesis, 2**15, 0)
    assert 0.05 < exact < 0.95
    assert moments.p_value(*hypothesis, 30_000, 0) == pytest.approx(exact, abs=0.01)


def test_a_true_null_is_rejected_one_time_in_twenty():
    rejected = 0
    for seed in range(1000):
        Q, y, cluster = sample(seed, 12)
        rejected += moments_of(Q, y, cluster).p_value(np.eye(1, 3), Q.T[:1] @ y, 399, seed) <= 0.05
    assert 30 <= rejected <= 75
