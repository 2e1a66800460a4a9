"""Residuals, leverage and Cook's distance by row, as frames."""

from collections.abc import Iterator

import polars as pl

from leastwise.design.rows import Rows
from leastwise.estimators.estimate import Estimate
from leastwise.inference.influence import Measurer, check_fitted_rows, require_least_squares
from leastwise.transforms.effects.transform import absorbed_again


def row_frames(estimate: Estimate, rows: Rows) -> Iterator[pl.DataFrame]:
    require_least_squares(estimate, "Leverage")
    rows, scores = absorbed_again(estimate, rows) if estimate.df_absorbed else (rows, estimate.scores())
    measure, count, square = Measurer(estimate, scores), 0, 0.0
    for block in rows.blocks(measure.precise):
        for measures in measure(block) if len(block) else ():
            places = block.places.take(measures.chunk.rows)
            count, square = count + len(places), square + float(measures.chunk.residuals @ measures.chunk.residuals)
            yield pl.DataFrame(
                {
                    "source": pl.repeat(places.origin, len(places), eager=True),
                    "line": places.numbers,
                    "fitted": measures.observed - measures.residual,
                    "residual": measures.residual,
                    "standardised": measures.standardised,
                    "leverage": measures.leverage,
                    "cooks": measures.cooks,
                }
            )
    check_fitted_rows(estimate, count, square)
