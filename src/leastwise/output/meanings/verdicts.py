"""Whether each relation is clear, by its row of the type II ANOVA table or by Wald's test where it has none."""

import math
from contextlib import suppress
from dataclasses import field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.inference.after.linear import Combinations
from leastwise.inference.anova import anova, joint_degrees
from leastwise.inference.result import Result
from leastwise.output.meanings.evidence import Evidence
from leastwise.output.meanings.relations import Relation
from leastwise.support.arrays import Floats
from leastwise.support.distributions import f_tail
from leastwise.support.frozen import frozen

_NEGLIGIBLE = 1e-9  # of the largest singular value


class Test(NamedTuple):
    df: int = 1  # 0 for a relation that adds nothing to the other terms
    f: float = math.nan
    p: float = math.nan


@frozen
class Verdicts:
    evidence: Evidence
    _tests: dict[Relation, Test] = field(default_factory=dict)

    @property
    def fit(self) -> Result:
        return self.evidence.fit

    def test(self, relation: Relation) -> Test:
        if relation not in self._tests:
            self._tests[relation] = Test()
            with suppress(LeastwiseError):
                self._tests[relation] = self._tested(relation) if self.fit.estimate.is_testable else Test()
        return self._tests[relation]

    def is_unclear(self, relation: Relation) -> bool:
        return self.test(relation).p > 1 - self.fit.level

    def is_aliased(self, relation: Relation) -> bool:
        return bool(np.isnan(self.fit.coef[self.evidence.indices([relation])]).all()) or not self.test(relation).df

    def is_left_out(self, relation: Relation) -> bool:
        indices = self.evidence.indices([relation, *self.evidence.above(relation)])
        return self.fit.estimate.selects_terms and not np.nan_to_num(self.fit.coef[indices]).any()

    def is_found(self, relation: Relation) -> bool:
        return not (self.is_left_out(relation) or self.is_aliased(relation) or self.is_unclear(relation))

    def strength(self, relation: Relation) -> float:
        """Only for choosing which relations get a sentence: what it explains beyond chance."""
        if not self.fit.estimate.is_testable:
            return float(self._sizes[self.evidence.indices([relation])].max())
        test = self.test(relation)
        return 0.0 if math.isnan(test.f) else (test.f - 1) * test.df

    @cached_property
    def _sizes(self) -> Floats:
        deviations = self.fit.estimate.deviations
        return np.abs(np.nan_to_num(self.fit.coef * (1 if deviations is None else deviations)))

    def _tested(self, relation: Relation) -> Test:
        if self._holds_constant(relation):
            return self._of_contrasts(relation)
        if relation in self._separate:
            return self._of_columns(relation)
        if not self._anova:
            return self._of_contrasts(relation)
        if len(relation.terms) == 1:
            return self._anova[relation.terms[0]]
        tests = [self._of_contrasts(relation), *(self._anova[term] for term in self._highest(relation))]
        return min(tests, key=lambda test: (math.isnan(test.p), test.p))

    @cached_property
    def _anova(self) -> list[Test]:
        try:
            return [Test(row.df, row.f, row.p) for row in anova(self.fit.estimate)]
        except LeastwiseError:
            return []

    def _holds_constant(self, relation: Relation) -> bool:
        """A category with no intercept beside it, whose row of the table asks whether every mean is zero."""
        (first, *partners), design = relation.predictors, self.evidence.design
        if design.intercept or design.formula.absorbed or partners or first.kind != "category":
            return False
        return len(self.evidence.positions([relation])) == len(first.points)

    def _highest(self, relation: Relation) -> list[int]:
        """Its terms whose own tests do not depend on where a column's zero is, as that of x beside x^2 does."""
        if relation.is_interaction:
            return []
        design = self.evidence.design
        powers = {term: design.powers.get(design.terms[term].positions[-1]) for term in relation.terms}
        known = [power for power in powers.values() if power]
        lower = [(base, k) for base, k in known if any(base == other and k < later for other, later in known)]
        return [term for term in powers if powers[term] not in lower]

    @cached_property
    def _separate(self) -> set[Relation]:
        """Lines and categories in no interaction. Their own coefficients test them, in any kind of fit."""
        plain = (each for each in self.evidence.relations if not each.is_interaction and not self.evidence.above(each))
        return {each for each in plain if each.predictors[0].kind != "curve"}

    @cached_property
    def _every_column(self) -> Combinations:
        return self.evidence.columns(self.evidence.design.columns)

    @cached_property
    def _has_aliases(self) -> bool:
        return bool(np.isnan(self.fit.coef).any())

    def _of_columns(self, relation: Relation) -> Test:
        """That every combination of its coefficients which the data determines is zero."""
        from scipy.linalg import null_space

        indices = self.evidence.indices([relation])
        if len(indices) == 1 and not self._has_aliases:
            return Test(1, float(self.fit.t[indices[0]]) ** 2, float(self.fit.p[indices[0]]))
        found, mixes = self._every_column, np.eye(len(indices))
        gaps = found.gaps[:, indices]
        if len(gaps := gaps[gaps.any(axis=1)]):
            mixes = null_space(gaps / np.abs(gaps).max(axis=1, keepdims=True), _NEGLIGIBLE)
        if not mixes.size:
            return Test(0)
        return self._wald(found.coordinates[:, indices] @ mixes, found.values[indices] @ mixes)

    def _of_contrasts(self, relation: Relation) -> Test:
        (predictor, *partners), evidence = relation.predictors, self.evidence
        if partners:
            return Test() if evidence.above(relation) else self._of_columns(relation)
        if evidence.has_own_slope(predictor):
            return Test(p=evidence.average_slopes[predictor.name][1])
        found = evidence.stepped(predictor) if predictor.kind == "line" else evidence.along(relation)
        known = ~np.isnan(found.estimates)
        return self._wald(found.coordinates[:, known], found.values[known])

    def _wald(self, coordinates: Floats, values: Floats) -> Test:
        """Of combinations that may repeat one another."""
        estimate, lengths = self.fit.estimate, np.linalg.norm(coordinates, axis=0)
        if not (kept := lengths > 1e-12 * lengths.max(initial=0)).any():
            return Test()
        axes, sizes, mixes = np.linalg.svd(coordinates[:, kept] / lengths[kept], full_matrices=False)
        rank = int(np.count_nonzero(sizes > _NEGLIGIBLE * sizes[0]))
        along = mixes[:rank] @ np.ldexp(values[kept] / lengths[kept], -estimate.squares.power) / sizes[:rank]
        f = estimate.wald(directions := axes[:, :rank].T, along)
        return Test(rank, f, f_tail(f, rank, joint_degrees(estimate, directions, f)))
