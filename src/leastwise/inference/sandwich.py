"""Sandwich covariances. The scores come with the bread applied, so only their products are summed.

MacKinnon and White (1985) for HC0 to HC3.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.design.spec import Errors
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import FULL_LEVERAGE, Estimate
from leastwise.inference.clusters import clustered
from leastwise.inference.coded import coded_rows
from leastwise.inference.driscoll_kraay import driscoll_kraay
from leastwise.inference.effective import Sample, Sampler, of_rows
from leastwise.inference.newey_west import newey_west
from leastwise.moments.coordinates import Scores
from leastwise.support.arrays import Floats

Found = tuple[Floats, Floats, list[Sample]]  # the meat, the coordinates of rows that are fitted exactly, and a sample


def sandwich(estimate: Estimate, rows: Rows, errors: Errors) -> Covariance:
    """An estimate's scores may have more rows than it has coefficients. Those are for auxiliary regressions."""
    covariance, rank = _of_all_scores(estimate, rows, errors), estimate.rank
    if own := estimate.covariance:  # the solver's, whose notes are about the bread
        covariance = replace(
            covariance,
            flat_directions=estimate.scores().flat_directions,
            usual_variance=float(own.matrix.diagonal().min()),
            notes=(*own.notes, *covariance.notes),
        )
    if len(matrix := covariance.matrix) == rank:
        return covariance
    return replace(covariance, matrix=matrix[:rank, :rank], auxiliary=matrix[rank:, rank:])


def _of_all_scores(estimate: Estimate, rows: Rows, errors: Errors) -> Covariance:
    if errors.clusters:
        return clustered(estimate, rows, errors)
    if errors.kind == "hac":
        return newey_west(estimate, rows, errors.lags)
    if errors.kind == "driscoll-kraay":
        return driscoll_kraay(estimate, rows, errors.lags)
    scores = estimate.scores()
    sampler = Sampler(estimate) if estimate.design.spec.df == "effective" else None
    found = rows.fold(partial(_squares, scores, estimate.rank, errors.kind, sampler), _merged, scores.precise)
    assert found
    factor = estimate.n / estimate.df_resid if errors.kind == "hc1" else 1
    meat, exact_rows, samples = found
    return Covariance(
        kind=errors.kind,
        description=errors.kind.upper(),
        df=estimate.df_resid,
        matrix=factor * meat,
        exact_rows=exact_rows,
        effective=of_rows(estimate, Sample.joined(samples), errors.kind) if sampler else None,
    )


def _merged(a: Found, b: Found) -> Found:
    return a[0] + b[0], np.vstack([a[1], b[1]]), a[2] + b[2]


def _squares(scores: Scores, rank: int, kind: str, sampler: Sampler | None, block: Block) -> Found:
    products, exact_rows, samples = np.zeros(()), [], []
    for chunk in coded_rows(scores, block) or scores(block):
        residuals, leverage = chunk.residuals, chunk.own_leverage
        if leverage is None:
            leverage = chunk.squared_norms(rank)
        exact = chunk.coordinates_of(np.flatnonzero(leverage > FULL_LEVERAGE))[:rank]
        exact_rows.append((exact / np.linalg.norm(exact, axis=0)).T)
        if kind in ("hc2", "hc3"):
            if len(exact_rows[-1]):
                raise LeastwiseError(
                    f"The observation on {block.places.take(chunk.rows).name(leverage.argmax())} has leverage 1: "
                    f"the model fits it exactly, so {kind.upper()} is undefined. Use --errors hc1, or remove that row "
                    "or the term that singles it out."
                )
            residuals = residuals / (1 - leverage if kind == "hc3" else np.sqrt(1 - leverage))
        products = products + chunk.products(residuals)
        if sampler:
            samples.append(sampler(block, chunk, leverage if chunk.own_leverage is None else None))
    return products, np.vstack(exact_rows), samples
