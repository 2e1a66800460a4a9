"""The wild cluster bootstrap as a stage of a fit: what it takes, what it keeps and what it says."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate, Section
from leastwise.estimators.estimator import Estimator
from leastwise.estimators.least_squares import LeastSquares
from leastwise.estimators.problem import Problem
from leastwise.inference.coefficients import standard_errors
from leastwise.inference.wild import ClusterMoments, is_enumerated
from leastwise.moments.coordinates import Scores
from leastwise.support import limits
from leastwise.support.arrays import Floats
from leastwise.support.wording import Caution, listed, number

_TWO_CLUSTERS_SHARE = 0.7  # of the information; two of three equal treated clusters hold less than 2/3
_FEWEST_CLUSTERS = 6  # with which p can be below 0.05
_WITHOUT = "Leave out --bootstrap"


@dataclass(frozen=True)
class Bootstrap(Section):
    kind = "bootstrap"

    p: Floats  # for each coefficient
    clusters: int
    concentrated: tuple[str, ...]  # the coefficients that rest mostly on one or two clusters
    moments: ClusterMoments | None = None  # for later tests
    large_moments: ClusterMoments | None = field(default=None, metadata={"saved": False})

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        draws, seed = _settings(estimate)
        if is_enumerated(self.clusters, draws):
            return [("Bootstrap", f"wild cluster, all {2**self.clusters:,} patterns of signs")]
        return [("Bootstrap", f"wild cluster, {draws:,} draws, seed {seed}")]

    def notes(self, estimate: Estimate) -> Iterator[str]:
        if self.clusters < _FEWEST_CLUSTERS:
            yield Caution(
                f"With {self.clusters} clusters there are so few patterns of signs that the bootstrap cannot show a "
                f"p-value below {2 / 2**self.clusters:g}. It needs {_FEWEST_CLUSTERS} clusters to reach 0.05."
            )
        elif self.concentrated:
            yield Caution(
                f"The bootstrap p-values of {listed(self.concentrated)} cannot be trusted: most of the information "
                "lies in one or two clusters, as when so few are treated. They need several clusters in each group "
                "compared."
            )
        if not self.moments:
            yield (
                "The clusters' moments are too large to save, so the tests of a saved copy of this model have no "
                "bootstrap p-value. Ask for them when fitting."
            )


def check_bootstrap(spec: Spec, estimator: Estimator) -> None:
    """Refuses what it cannot do, before any row is read."""
    if not spec.bootstrap:
        return
    if spec.bootstrap > limits.BOOTSTRAP_DRAWS:
        raise LeastwiseError(f"The limit is {limits.BOOTSTRAP_DRAWS:,} bootstrap draws. Use fewer, such as 9999.")
    if type(estimator) is not LeastSquares:
        raise LeastwiseError(
            f"{estimator.title} cannot be used with the bootstrap, whose draws are solved as exact least squares. "
            f"{_WITHOUT}, or use --method exact."
        )
    if spec.formula.instrumented:
        raise LeastwiseError(f"The bootstrap cannot be used with instruments: it redraws no first stage. {_WITHOUT}.")
    if not spec.errors.clusters:
        raise LeastwiseError(
            "The bootstrap draws a sign for each cluster, so it needs --cluster COLUMN (cluster= in Python)."
        )
    if spec.errors.clusters[1:]:
        raise LeastwiseError(
            "The bootstrap draws a sign for each cluster, so it takes one way of clustering. Choose one column, or "
            "leave out --bootstrap."
        )


def bootstrapped(estimate: Estimate, problem: Problem) -> Estimate:
    """`estimate` has its clustered errors, and `problem` is the one that the solver was given."""
    if not estimate.is_testable:
        return estimate
    moments, system = _gathered(estimate, problem), estimate.system
    defined = np.flatnonzero(standard_errors(estimate) > 0)
    columns = estimate.design.columns[defined]
    sizes = np.linalg.norm(system.loadings[:, columns], axis=0)
    directions = system.loadings[:, columns] / sizes
    values = np.ldexp(estimate.coef[defined], -system.units[columns]) / sizes

    p = np.full(len(estimate.coef), np.nan)
    for term, direction, value in zip(defined, directions.T, values, strict=True):
        p[term] = moments.p_value(direction[None], value[None], *_settings(estimate))
    in_two = np.sort(moments.shares(directions), axis=0)[-2:].sum(axis=0)
    concentrated = tuple(estimate.design.names[term] for term in defined[in_two > _TWO_CLUSTERS_SHARE])
    if moments.products.size + moments.scores.size > limits.SAVED_CLUSTER_SUMS:
        return estimate.with_section(Bootstrap(p, len(moments.scores), concentrated, large_moments=moments))
    return estimate.with_section(Bootstrap(p, len(moments.scores), concentrated, moments))


def _gathered(estimate: Estimate, problem: Problem) -> ClusterMoments:
    from leastwise.inference.clusters import cluster_moments

    (name,) = estimate.design.spec.errors.clusters
    scores = Scores(estimate.system, estimate.coefficients, estimate.squares.residual)
    if estimate.design.formula.absorbed:
        # Imported here so that a fit without effects never loads their solver.
        from leastwise.transforms.effects.leverage import ClusterScores, EffectBasis
        from leastwise.transforms.effects.transform import Absorbed

        assert isinstance(problem, Absorbed)
        if problem.panel.unnested:  # a draw moves these effects too
            scores = ClusterScores(scores, EffectBasis.for_clusters(problem.panel, name, "the bootstrap", _WITHOUT))
    moments = cluster_moments(estimate, scores, problem.rows, name, _WITHOUT)
    return ClusterMoments(moments[:, : estimate.rank, :-1].copy(), moments[..., -1].copy())


def _settings(estimate: Estimate) -> tuple[int, int]:
    spec = estimate.design.spec
    assert spec.bootstrap
    return spec.bootstrap, spec.seed or 0


def p_text(p: float, spec: Spec) -> str:
    """Where no draw was as extreme as the data, all that is known is that p is small beside one draw's share."""
    return f"<{number(1 / spec.bootstrap, 3)}" if spec.bootstrap and p == 0 else number(p, 3)


def coefficient_p_values(estimate: Estimate) -> Floats | None:
    """None if no bootstrap was asked for."""
    if not estimate.design.spec.bootstrap:
        return None
    section = estimate.section(Bootstrap)
    return section.p.copy() if section else np.full(len(estimate.coef), np.nan)


def joint_p_value(estimate: Estimate, directions: Floats, values: Floats) -> float | None:
    """Of the hypothesis that `Estimate.wald` tests. None if no bootstrap was asked for."""
    if not estimate.design.spec.bootstrap:
        return None
    section = estimate.section(Bootstrap)
    moments = section and (section.moments or section.large_moments)
    if not moments or math.isnan(estimate.wald(directions, values)):
        return math.nan
    return moments.p_value(directions, values, *_settings(estimate))
