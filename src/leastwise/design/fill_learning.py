"""A pass before the fit, for the means that fill gaps and the counts that pool levels."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.levels import level_of
from leastwise.data.parts import Parts, merged
from leastwise.data.typed import TypedBatch
from leastwise.design.assembly import Assembler
from leastwise.design.census import Census, check_rows
from leastwise.design.fillable import fillable
from leastwise.design.filling import OTHER_LEVEL, Filling
from leastwise.design.formula.parser import parse
from leastwise.design.formula.terms import Formula, expand
from leastwise.design.functions.derived_levels import with_missing_level
from leastwise.design.spec import Spec
from leastwise.design.suspect_levels import misspelt_levels, numbers_among_words
from leastwise.design.width import is_category
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.support.wording import in_formula, quoted


class _Mean(NamedTuple):
    weight: float = 0.0
    value: float = 0.0

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> "_Mean":
        """About the first value, so that a constant's mean is that constant."""
        known = np.isfinite(values)  # the fit refuses an infinite value, with its place
        if not known.any():
            return cls()
        values = values[known]
        weights = np.ones(len(values)) if weights is None else weights[known]
        with np.errstate(all="ignore"):
            total = float(weights.sum())
            return cls(total, float(values[0] + ((values - values[0]) * (weights / total)).sum()))

    def merge(self, other: "_Mean") -> "_Mean":
        weight = self.weight + other.weight
        return _Mean(weight, self.value + (other.value - self.value) * (other.weight / (weight or 1)))


@frozen
class _Counts:
    census: Census
    gaps: Counter[str]
    means: dict[str, _Mean]
    levels: dict[str, Counter[str]]

    def merge(self, other: "_Counts") -> "_Counts":
        levels = {name: counts + other.levels[name] for name, counts in self.levels.items()}
        for name, counts in levels.items():
            if len(counts) > limits.COUNTED_LEVELS:
                raise LeastwiseError(
                    f"Column {quoted(name)} has more than the limit of {limits.COUNTED_LEVELS:,} levels to count. "
                    f"Leave it out (with '.', write '. - {in_formula(name)}')."
                )
        means = {name: mean.merge(other.means[name]) for name, mean in self.means.items()}
        return _Counts(self.census.merge(other.census), self.gaps + other.gaps, means, levels)


def with_filling(assembler: Assembler, parts: Parts[Any], batches: Callable[[Any], Iterator[TypedBatch]]) -> Spec:
    """The assembler's spec with what the rows show, and with the markers among its terms."""
    spec, kinds = assembler.roles.spec, Census(kinds=assembler.kinds)
    to_fill = fillable(spec) if spec.fill else []
    stored = [factor for factor in spec.formula.factors if factor.is_stored and is_category(factor, kinds)]
    count = partial(_count, assembler, to_fill, list(dict.fromkeys(factor.column or "" for factor in stored)))
    counts = parts.fold(lambda part: merged(map(count, batches(part)), _Counts.merge), _Counts.merge)
    check_rows(counts.census if counts else Census())
    assert counts
    # Pooling would hide these from the fit.
    as_read = replace(counts.census, levels={name: frozenset(seen) for name, seen in counts.levels.items()})
    if refusal := numbers_among_words(spec.formula, as_read) or misspelt_levels(spec.formula, as_read):
        raise refusal

    empty = tuple(name for name in to_fill if counts.gaps[name] == counts.census.rows)
    formula = _without(empty, spec)
    to_fill = [name for name in to_fill if name not in empty]
    seen = {name: rows for name, rows in counts.levels.items() if name not in empty}
    rare = {name: _rare(name, rows, spec) for name, rows in seen.items()}
    means = {name: counts.means[name].value for name in to_fill if name in counts.means}
    filling = Filling(
        means=means,
        marked=tuple(name for name in means if counts.gaps[name] and name not in seen),
        with_missing_level=tuple(name for name in to_fill if name in seen or name not in means),
        levels={name: _joined(rows, rare[name]) for name, rows in seen.items()},
        pooled={name: len(levels) for name, levels in rare.items()} if spec.pool else {},
        gaps={name: counts.gaps[name] for name in to_fill if counts.gaps[name]},
        empty=empty,
    )
    return replace(spec, formula=filling.with_markers(formula), filling=filling)


def _count(assembler: Assembler, to_fill: list[str], categories: list[str], batch: TypedBatch) -> _Counts:
    kept, census, weights = assembler.usable_once_filled(batch, to_fill)
    gaps, means, levels = Counter[str](), {}, {}
    for name in to_fill:
        if name in batch.numbers and assembler.kinds.get(name) != "category":
            values = batch.numbers[name].parts[0][kept]
            gaps[name], means[name] = int(np.count_nonzero(np.isnan(values))), _Mean.of(values, weights)
        else:
            gaps[name] = int(np.count_nonzero(batch.labels[name].codes[kept] < 0))
    for name in categories:
        labels = with_missing_level(batch.labels[name].take(kept))
        levels[name] = +Counter(dict(zip(labels.levels, np.bincount(labels.codes).tolist(), strict=False)))
    declared = {name: each for name in categories if (each := batch.labels[name].declared) is not None}
    return _Counts(replace(census, declared=declared), gaps, means, levels)


def _without(empty: tuple[str, ...], spec: Spec) -> Formula:
    formula = spec.formula
    if empty:
        formula = expand(parse(formula.text, spec.knows_pi), [name for name in formula.dot if name not in empty])
    for name in empty:
        if name in formula.predictors:
            raise LeastwiseError(
                f"Column {quoted(name)} has no value in the rows to fit, so there is nothing to fill it with. "
                "Leave it out."
            )
    return formula


def _rare(name: str, counts: Counter[str], spec: Spec) -> set[str]:
    """A baseline that the formula names is never rare."""
    factors = spec.formula.factors
    baselines = {level_of(f.baseline) for f in factors if f.baseline is not None and f.column == name}
    return {level for level, rows in counts.items() if rows < (spec.pool or 0)} - baselines - {OTHER_LEVEL}


def _joined(counts: Counter[str], rare: set[str]) -> dict[str, int]:
    joined = Counter[str]()
    for level, rows in counts.items():
        joined[OTHER_LEVEL if level in rare else level] += rows
    return dict(sorted(joined.items()))
