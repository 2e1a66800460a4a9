"""Each training set fills gaps with its own means and pools levels by its own counts.

The columns were made with those of all the rows. A training set's own are combinations of them: a marker moves the
value in the gaps, and the columns of levels add up. Its held-out fold gets the same combinations.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import field, replace

import numpy as np

from leastwise.arithmetic.expansion import FAST_DOUBLES
from leastwise.arithmetic.fixed import Fixed
from leastwise.data.columns import Numbers
from leastwise.data.levels import level_of
from leastwise.data.places import Places
from leastwise.design.block import Block, Key
from leastwise.design.design import Design
from leastwise.design.filling import OTHER_LEVEL, marker
from leastwise.design.formula.expressions import Name, names_in
from leastwise.design.formula.syntax import MISSING_LEVEL, Factor
from leastwise.design.functions.unfilled import FilledEvaluator
from leastwise.design.spec import Spec
from leastwise.estimators.folds.assignment import FOLD
from leastwise.estimators.folds.scheme import scheme_of
from leastwise.moments.keyed import factorised
from leastwise.moments.moments import EMPTY_SCALE, Moments
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen

_PIECE_CELLS = 1 << 22  # of a block, made dense at a time

# Positions in the layout with their factors. A position may come twice, where a sum of the factors would be rounded.
Combination = list[tuple[int, float]]


@frozen
class FoldCounts:
    """What filling is learned from, for each fold."""

    levels: dict[int, Counter[tuple[str, str]]] = field(default_factory=dict)  # rows, by column and level
    sums: dict[int, Floats] = field(default_factory=dict)  # of each marked column: its gaps, and Σw and Σw·x elsewhere

    @classmethod
    def of(cls, spec: Spec, block: Block) -> "FoldCounts":
        assert spec.filling
        keys, codes = factorised(block.groupings[FOLD].keys)
        folds, codes = keys.tolist(), codes.astype(np.int64)
        levels = {fold: Counter[tuple[str, str]]() for fold in folds}
        for name in spec.filling.levels.keys() & block.origin.labels.keys():
            labels = block.origin.labels[name]
            cells, counts = np.unique(codes * len(labels.levels) + labels.codes, return_counts=True)
            for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
                fold, level = divmod(cell, len(labels.levels))
                levels[folds[fold]][name, labels.levels[level]] = count
        alone = {term[0].expression: number for number, term in enumerate(spec.formula.terms) if len(term) == 1}
        sums = np.zeros((3, len(spec.filling.marked), len(folds)))
        for k, name in enumerate(spec.filling.marked):
            is_known = 1 - block.columns[Key(alone[marker(name).expression])]
            weights = is_known if block.weights is None else is_known * block.weights
            with np.errstate(over="ignore"):
                terms = 1 - is_known, weights, weights * block.origin.inputs[name]
            sums[:, k] = [np.bincount(codes, each) for each in terms]
        return cls(levels, dict(zip(folds, np.moveaxis(sums, -1, 0), strict=True)))

    def __add__(self, other: "FoldCounts") -> "FoldCounts":
        return FoldCounts(
            self.levels | {fold: rows + self.levels.get(fold, Counter()) for fold, rows in other.levels.items()},
            self.sums | {fold: sums + self.sums.get(fold, 0) for fold, sums in other.sums.items()},
        )

    def relearning(self, design: Design, held_out: int) -> "Relearning":
        """For the training set that predicts this fold."""
        is_forward = scheme_of(design.spec) == "forward"
        training = [fold for fold in sorted(self.sums) if (fold < held_out if is_forward else fold != held_out)]
        if not training:
            return Relearning.of({})
        rows = Counter[tuple[str, str]]()
        for fold in training:
            rows.update(self.levels[fold])
        with np.errstate(all="ignore"):
            gaps, weights, totals = np.sum([self.sums[fold] for fold in training], axis=0)
            means = dict(zip(design.markers, (totals / weights).tolist(), strict=True))
        unmarked = (
            design.layout.index(key) for key, count in zip(design.markers.values(), gaps, strict=True) if not count
        )
        changes = dict(_filled(design, means)) | dict(_pooled(design, rows))
        return Relearning.of(changes | {place: [] for place in unmarked})


@frozen
class Relearning:
    changed: Integers  # positions in the layout
    used: Integers
    factors: Floats  # changed × used, in the data's units, as two arrays that add up

    @classmethod
    def of(cls, combinations: Mapping[int, Combination]) -> "Relearning":
        combinations = {place: each for place, each in combinations.items() if each != [(place, 1.0)]}
        used = sorted({position for each in combinations.values() for position, _ in each})
        index, factors = {position: k for k, position in enumerate(used)}, np.zeros((2, len(combinations), len(used)))
        for row, combination in enumerate(combinations.values()):
            for position, factor in combination:
                factors[int(factors[0, row, index[position]] != 0), row, index[position]] += factor
        return cls(np.array(list(combinations), int), np.array(used, int), factors)

    @property
    def emptied(self) -> Integers:
        """The columns that the training set's own design would not have."""
        return self.changed[~self.factors.any(axis=(0, 2))]

    def rewrite(self, values: Floats, powers: Integers) -> None:
        """In place, an array of layout × rows in which column j counts 2^powersⱼ."""
        first, second = np.ldexp(self.factors, powers[self.used] - powers[self.changed, None])
        used, again = values[self.used], second.any(axis=0)
        values[self.changed] = first @ used + second[:, again] @ used[again]

    def of_block(self, layout: tuple[Key, ...], block: Block, precise: bool) -> Iterator[Block]:
        """The layout may have instruments after the regressors."""
        if not len(self.changed):
            yield block
            return
        for rows in np.array_split(
            np.arange(len(block)), min(len(block) * len(layout) // _PIECE_CELLS + 1, len(block))
        ):
            piece = block.take(rows)
            columns = piece.columns.dense(layout)
            self.rewrite(values := columns.values.copy(), np.zeros(len(layout), int))
            tails = {row: tail for row, tail in columns.tails.items() if row not in self.changed}
            yield replace(piece, columns=replace(columns, values=values, tails=tails))

    def of_moments(self, moments: Moments, whole_scale: Integers) -> Moments:
        """Exactly. A column that was empty takes the scale that it has in the whole."""
        if not len(self.changed):
            return moments
        moments, is_changed = moments.derived(), np.isin(np.arange(len(whole_scale)), self.changed)
        scale = np.where(is_changed & (moments.scale == EMPTY_SCALE), whole_scale, moments.scale)
        factors = np.ldexp(self.factors, moments.scale[self.used] - scale[self.changed, None])
        gram = moments.gram
        for _ in ("rows", "columns"):
            kept = gram.masked(~is_changed[:, None])
            if len(self.used):
                kept = kept.plus_rows(self.changed, Fixed.of_sum(list(factors), moments.bits) @ gram[self.used])
            gram = kept.rounded(moments.bits).T
        # The bound is on the columns less their shifts.
        combinations, shift, radius = (
            np.zeros((len(self.changed), len(scale))),
            moments.shift.copy(),
            moments.radius.copy(),
        )
        shift[self.emptied], combinations[:, self.used] = 0, factors.sum(axis=0)
        combinations[:, 0] -= np.ldexp(shift, scale[0] - scale)[self.changed]
        radius[self.changed] = moments.noise(combinations)
        scale[self.emptied] = EMPTY_SCALE
        gram = Fixed(np.ascontiguousarray(gram.limbs), gram.top)
        return replace(moments, gram=gram, scale=scale, shift=shift, radius=radius)


def _filled(design: Design, means: Mapping[str, float]) -> Iterator[tuple[int, Combination]]:
    """The columns that are functions of one marked column alone, with the value that they take at its new mean."""
    assert design.spec.filling
    for term, columns in zip(design.formula.terms, design.terms, strict=True):
        name, *others = {name for factor in term for name in names_in(factor.expression)} or {""}
        if others or not np.isfinite(means.get(name, np.nan)) or any(design.levels_of(each) for each in term):
            continue
        if (position := int(design.positions((design.markers[name],))[0])) in columns.positions:
            continue
        values = _values_at(design, term, name, np.array([design.spec.filling.means[name], means[name]]))
        for place, (old, new) in zip(columns.positions, values.tolist(), strict=False):
            if np.isfinite(new) and new != old:
                yield place, [(place, 1.0), (position, -old), (position, new)]


def _values_at(design: Design, term: tuple[Factor, ...], name: str, points: Floats) -> Floats:
    """A row for each of the term's columns; none if it reads a date's calendar."""
    kind = design.variables[name].kind
    if all(factor.expression == Name(name) for factor in term) and len(term) == term[0].width == 1:
        return points[None]
    if kind in ("date", "datetime") and any(factor.column != name for factor in term):
        return np.zeros((0, len(points)))
    gaps = FilledEvaluator(
        columns={name: Numbers((np.full(len(points), np.nan),), 0.0)},
        labels={},
        places=Places.of_rows("", 0, len(points)),
        kinds={name: kind},
        learned=design.spec.learned,
        value_labels=design.spec.value_labels,
        doubles=FAST_DOUBLES,
        strict=False,
    )
    evaluator = replace(gaps, columns={name: Numbers((points,), 0.0)}, unfilled=gaps)
    parts = evaluator.factor(term[0])
    for factor in term[1:]:
        parts = [evaluator.product(part, other, factor.label) for part in parts for other in evaluator.factor(factor)]
    return np.array([part.parts[0] for part in parts])


def _pooled(design: Design, rows: Counter[tuple[str, str]]) -> Iterator[tuple[int, Combination]]:
    """The columns of each category that is a term by itself, and in no interaction."""
    assert design.spec.filling
    uses = defaultdict[str | None, list[int]](list)
    for number, term in enumerate(design.formula.terms):
        for factor in term:
            uses[factor.column].append(number)
    for name in design.spec.filling.levels:
        if len(uses[name]) == 1 and len(term := design.formula.terms[uses[name][0]]) == 1:
            places = {design.layout[place].levels[0]: place for place in design.terms[uses[name][0]].positions}
            counts = {level: rows[name, level] for level in design.levels_of(term[0])}
            yield from _recoded(places, counts, _joining(design.spec, term[0], counts)).items()


def _joining(spec: Spec, factor: Factor, counts: Mapping[str, int]) -> list[str]:
    """The levels that the training set does not keep apart. A baseline that the formula names is never one."""
    if spec.pool:
        named = None if factor.baseline is None else level_of(factor.baseline)
        return [
            level for level, rows in counts.items() if level != named and (rows < spec.pool or level == OTHER_LEVEL)
        ]
    return [MISSING_LEVEL] if counts.get(MISSING_LEVEL) == 0 else []


def _recoded(places: Mapping[str, int], counts: Mapping[str, int], joining: list[str]) -> dict[int, Combination]:
    """The joining levels become (other) or, if the training set has no row of them, take the mean effect."""
    if not (joining and places):
        return {}

    def indicator(levels: list[str], share: float = 1.0) -> Combination:
        if places.keys() >= (chosen := set(levels)):
            return [(places[level], share) for level in levels]
        return [(0, share), *((place, -share) for level, place in places.items() if level not in chosen)]

    joined, has_other, total = set(joining), any(counts[level] for level in joining), sum(counts.values())
    kept = [level for level in counts if level not in joined]
    baseline = None
    if len(places) < len(counts):  # the old one, or else the first level that is kept, or else (other)
        baseline = next((level for level in kept if level not in places), kept[0] if kept else OTHER_LEVEL)
    columns: dict[int, Combination] = {place: [] for place in places.values()}
    for level in kept:
        if level != baseline:
            columns[places[level]] = indicator([level]) + (
                [] if has_other else indicator(joining, counts[level] / total)
            )
    if has_other and baseline != OTHER_LEVEL:
        columns[max(place for place, each in columns.items() if not each)] = indicator(joining)
    return columns
