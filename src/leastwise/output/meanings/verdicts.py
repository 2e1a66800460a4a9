"""Whether each topic is clear, by its row of the type II ANOVA table or by Wald's test where it has none."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.inference.after.linear import Combinations
from leastwise.inference.anova import anova, joint_degrees
from leastwise.inference.result import Result
from leastwise.output.meanings.evidence import Evidence
from leastwise.output.meanings.topics import Topic
from leastwise.support.arrays import Floats
from leastwise.support.distributions import f_tail

_NEGLIGIBLE = 1e-9  # of the largest singular value


class Test(NamedTuple):
    df: int = 1  # 0 for a topic that adds nothing to the other terms
    f: float = math.nan
    p: float = math.nan


@dataclass(frozen=True)
class Verdicts:
    evidence: Evidence
    _tests: dict[Topic, Test] = field(default_factory=dict)

    @property
    def fit(self) -> Result:
        return self.evidence.fit

    def test(self, topic: Topic) -> Test:
        if topic not in self._tests:
            self._tests[topic] = Test()
            with suppress(LeastwiseError):
                self._tests[topic] = self._tested(topic) if self.fit.estimate.is_testable else Test()
        return self._tests[topic]

    def is_unclear(self, topic: Topic) -> bool:
        return self.test(topic).p > 1 - self.fit.level

    def is_aliased(self, topic: Topic) -> bool:
        return bool(np.isnan(self.fit.coef[self.evidence.indices([topic])]).all()) or not self.test(topic).df

    def is_left_out(self, topic: Topic) -> bool:
        indices = self.evidence.indices([topic, *self.evidence.above(topic)])
        return self.fit.estimate.selects_terms and not np.nan_to_num(self.fit.coef[indices]).any()

    def is_found(self, topic: Topic) -> bool:
        return not (self.is_left_out(topic) or self.is_aliased(topic) or self.is_unclear(topic))

    def strength(self, topic: Topic) -> float:
        """Only for choosing which topics get a sentence: what it explains beyond chance."""
        if not self.fit.estimate.is_testable:
            return float(self._sizes[self.evidence.indices([topic])].max())
        test = self.test(topic)
        return 0.0 if math.isnan(test.f) else (test.f - 1) * test.df

    @cached_property
    def _sizes(self) -> Floats:
        deviations = self.fit.estimate.deviations
        return np.abs(np.nan_to_num(self.fit.coef * (1 if deviations is None else deviations)))

    def _tested(self, topic: Topic) -> Test:
        if self._holds_constant(topic):
            return self._of_contrasts(topic)
        if topic in self._separate:
            return self._of_columns(topic)
        if not self._anova:
            return self._of_contrasts(topic)
        if not topic.terms[1:]:
            return self._anova[topic.terms[0]]
        tests = [self._of_contrasts(topic), *(self._anova[term] for term in self._highest(topic))]
        return min(tests, key=lambda test: (math.isnan(test.p), test.p))

    @cached_property
    def _anova(self) -> list[Test]:
        try:
            return [Test(row.df, row.f, row.p) for row in anova(self.fit.estimate)]
        except LeastwiseError:
            return []

    def _holds_constant(self, topic: Topic) -> bool:
        """A category with no intercept beside it, whose row of the table asks whether every mean is zero."""
        (first, *partners), design = topic.predictors, self.evidence.design
        if design.intercept or design.formula.absorbed or partners or first.kind != "category":
            return False
        return len(self.evidence.positions([topic])) == len(first.points)

    def _highest(self, topic: Topic) -> list[int]:
        """Its terms whose own tests do not depend on where a column's zero is, as that of x beside x^2 does."""
        if topic.predictors[1:]:
            return []
        design = self.evidence.design
        powers = {term: design.powers.get(design.terms[term].positions[-1]) for term in topic.terms}
        known = [power for power in powers.values() if power]
        lower = [(base, k) for base, k in known if any(base == other and k < later for other, later in known)]
        return [term for term in powers if powers[term] not in lower]

    @cached_property
    def _separate(self) -> set[Topic]:
        """Lines and categories in no interaction. Their own coefficients test them, in any kind of fit."""
        plain = (each for each in self.evidence.topics if not each.predictors[1:] and not self.evidence.above(each))
        return {each for each in plain if each.predictors[0].kind != "curve"}

    @cached_property
    def _every_column(self) -> Combinations:
        return self.evidence.columns(self.evidence.design.columns)

    @cached_property
    def _has_aliases(self) -> bool:
        return bool(np.isnan(self.fit.coef).any())

    def _of_columns(self, topic: Topic) -> Test:
        """That every combination of its coefficients which the data determines is zero."""
        from scipy.linalg import null_space

        indices = self.evidence.indices([topic])
        if len(indices) == 1 and not self._has_aliases:
            return Test(1, float(self.fit.t[indices[0]]) ** 2, float(self.fit.p[indices[0]]))
        found, mixes = self._every_column, np.eye(len(indices))
        gaps = found.gaps[:, indices]
        if len(gaps := gaps[gaps.any(axis=1)]):
            mixes = null_space(gaps / np.abs(gaps).max(axis=1, keepdims=True), _NEGLIGIBLE)
        if not mixes.size:
            return Test(0)
        return self._wald(found.coordinates[:, indices] @ mixes, found.values[indices] @ mixes)

    def _of_contrasts(self, topic: Topic) -> Test:
        (predictor, *partners), evidence = topic.predictors, self.evidence
        if partners:
            return Test() if evidence.above(topic) else self._of_columns(topic)
        if evidence.has_own_slope(predictor):
            return Test(p=evidence.average_slopes[predictor.name][1])
        found = evidence.stepped(predictor) if predictor.kind == "line" else evidence.along(topic)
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
