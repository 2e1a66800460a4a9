"""Effects and clusters that are worked out, such as year(date) and a^b."""

from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.data.categories import as_grouping
from leastwise.data.columns import Grouping
from leastwise.data.typed import TypedBatch
from leastwise.design.formula.syntax import Factor
from leastwise.design.functions.derived_levels import derived_labels
from leastwise.design.functions.evaluation import Evaluator
from leastwise.design.spec import Spec
from leastwise.support.arrays import Mask
from leastwise.support.hashing import combined


def with_derived_groupings(spec: Spec, batch: TypedBatch, rows: Evaluator) -> TypedBatch:
    groupings = dict(batch.groupings)
    for name, factors in spec.derivations.items():
        parts = [batch.groupings[each.label] if each.is_stored else _worked_out(each, rows) for each in factors]
        groupings[name] = parts[0] if len(parts) == 1 else _crossed(parts)
    return replace(batch, groupings=groupings)


def _worked_out(factor: Factor, rows: Evaluator) -> tuple[Grouping, Mask]:
    labels = derived_labels(factor.expression, rows)
    levels, _ = as_grouping(factor.label, pl.Series([*labels.levels, None], dtype=pl.String), ())
    return levels.take(np.where(labels.codes < 0, len(labels.levels), labels.codes)), labels.codes < 0


def _crossed(parts: list[tuple[Grouping, Mask]]) -> tuple[Grouping, Mask]:
    """Only clusters are crossed here, and those are never named, so their keys serve as their cells."""
    keys = combined([grouping.keys for grouping, _ in parts])
    return Grouping(keys, pl.Series(keys)), np.logical_or.reduce([gaps for _, gaps in parts])
