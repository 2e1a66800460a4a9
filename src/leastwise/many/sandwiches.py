"""What is kept of every batched group's robust errors."""

import numpy as np

from leastwise.design.spec import Errors
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Estimate
from leastwise.inference.clusters import cluster_description, repaired_covariance
from leastwise.many import degrees
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen

CANCELLED = 1e-6  # a variance this far below its terms has lost too many digits
COPIES = 4  # of what is summed, at the peak


@frozen
class Clusters:
    """A row for each group."""

    counts: Integers  # in each way of clustering
    dominant_shares: Floats  # of the leverage; NaN unless one cluster has far more than any other
    unrepaired: Floats | None  # with several ways, the meat before any negative variance was raised to zero


@frozen
class Sandwiches:
    meat: Floats  # groups × terms × terms, in the response's units
    fourth_moments: Floats | None  # a row for each group, if the degrees of freedom are effective
    clusters: Clusters | None

    def has_shape(self, count: int, terms: int, errors: Errors) -> bool:
        clusters, fourth, square = self.clusters, self.fourth_moments, (count, terms, terms)
        width = degrees.moment_count(terms, errors)
        if self.meat.shape != square or (fourth is not None and fourth.shape != (count, width)):
            return False
        if not clusters:
            return not errors.clusters
        shapes = clusters.counts.shape, clusters.dominant_shares.shape, getattr(clusters.unrepaired, "shape", square)
        return shapes == ((count, len(errors.clusters)), (count,), square)

    def conventional_degrees(self, df_resid: Integers) -> Integers:
        return np.where(df_resid, self.clusters.counts.min(axis=1) - 1, 0) if self.clusters else df_resid

    def covariance(self, group: int, estimate: Estimate, kept: Integers) -> Covariance:
        """Of a group's estimate. `kept` are the positions of its estimates among those of all the groups."""
        errors, own = estimate.design.spec.errors, np.ix_(kept, kept)
        description, df, share, notes = errors.kind.upper(), estimate.df_resid, np.nan, tuple[str, ...]()
        if clusters := self.clusters:
            counts, share = clusters.counts[group].tolist(), clusters.dominant_shares[group]
            description, df = cluster_description(errors.clusters, counts), min(counts) - 1
            if errors.kind != "cluster":
                description = f"{errors.kind.upper()}, {description}"
            if clusters.unrepaired is not None:
                notes = repaired_covariance(clusters.unrepaired[group][own])
        fourth, terms = self.fourth_moments, self.meat.shape[1]
        return Covariance(
            kind=errors.kind,
            description=description,
            df=df,
            matrix=np.ldexp(self.meat[group][own], -2 * estimate.squares.power),
            effective=None if fourth is None else degrees.of_group(fourth[group], terms, kept, errors.kind),
            dominant_share=None if np.isnan(share) else float(share),
            notes=notes,
        )
