"""The numbers behind the sentences: contrasts of marginal means, and average slopes."""

import math
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

import numpy as np

from leastwise.design.design import Design
from leastwise.design.formula.expressions import Name, names_in
from leastwise.design.functions.derivatives import smooth_inputs
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.inference.after.linear import Combinations
from leastwise.inference.after.means import Means
from leastwise.inference.after.slopes import slopes
from leastwise.inference.result import Result
from leastwise.output.meanings.relations import Predictor, Relation, relations_of
from leastwise.output.meanings.units import Contrast
from leastwise.prediction.grid import Settings, check_width, grid
from leastwise.support import limits, studentized_range
from leastwise.support.arrays import Floats, Integers
from leastwise.support.distributions import t_criticals
from leastwise.support.frozen import frozen


@frozen
class Evidence:
    """What it returns for a predictor holds every term without that predictor equal, offsets too."""

    fit: Result
    rows: Rows

    @property
    def design(self) -> Design:
        return self.fit.estimate.design

    @cached_property
    def relations(self) -> list[Relation]:
        return relations_of(self.design)

    def above(self, relation: Relation) -> list[Relation]:
        """The interactions that it is part of."""
        return [each for each in self._relations_with[relation.predictors[0]] if relation.lies_in(each)]

    def has_margins(self, relation: Relation) -> bool:
        """Whether an interaction's test is of differences, because the model has each of its parts without it."""
        whole = set(relation.predictors)
        present = [set(each.predictors) for predictor in whole for each in self._relations_with[predictor]]
        return all(whole - {predictor} in present for predictor in whole)

    def positions(self, relations: list[Relation]) -> Integers:
        terms = (self.design.terms[term] for relation in relations for term in relation.terms)
        return np.array([position for term in terms for position in term.positions], int)

    def indices(self, relations: list[Relation]) -> Integers:
        """Of their coefficients."""
        return self.positions(relations) - (not self.design.intercept)

    def contrast(self, found: Combinations, first: int, second: int, means: int = 2) -> Contrast:
        """With Tukey's interval, for a pair that was picked from more `means`."""
        return self._with_interval(found.less(np.array([first]), np.array([second])), means)

    def slope(self, relation: Relation) -> Contrast:
        """Over the predictor's step."""
        (predictor,), step = relation.predictors, relation.predictors[0].step
        if not self.above(relation):  # it is then the same in every row, which saves a pass
            return self._with_interval(self.columns(self.positions([relation])[:1])).times(step.size)
        if self.has_own_slope(predictor):
            return self.average_slopes[predictor.name][0].times(step.size)
        return self.contrast(self.stepped(predictor), 1, 0)

    def along(self, relation: Relation) -> Combinations:
        """The marginal means at a category's or a curve's points, less a constant."""
        (predictor,) = relation.predictors
        if predictor.column is None or not 1 < len(predictor.points) <= limits.MEANS:
            raise LeastwiseError("There is nothing to compare.")
        if predictor.kind == "curve":
            return self.at(predictor, {predictor.column: predictor.points})
        if not self.above(relation):  # the other predictors then cancel, and need no values
            check_width(self.design)
            parts, index = self._zeros(len(predictor.points)), {level: k for k, level in enumerate(predictor.points)}
            for position in self.positions([relation]):
                parts[0, position, index[self.design.layout[position].levels[0]]] = 1
            return self._less_first(predictor, parts)
        means = Means(self.fit.estimate, [predictor.column], None, {}, self.fit.level)
        if means.names != [predictor.column]:
            raise LeastwiseError("Its levels lie within those of another category.")
        return self._less_first(predictor, means.grid.parts[:, :, np.argsort(np.array(means.levels, object))])

    def at(self, predictor: Predictor, settings: Settings) -> Combinations:
        return self._less_first(predictor, grid(self.fit.estimate, settings).parts)

    def stepped(self, predictor: Predictor) -> Combinations:
        partners = {each for relation in self._relations_with[predictor] for each in relation.predictors} - {predictor}
        moves_partner = predictor.column in {name for each in partners for name in names_in(each.factor.expression)}
        if predictor.column is None or predictor.step.ends is None or moves_partner:
            raise LeastwiseError("There is nothing to compare.")
        return self.at(predictor, {predictor.column: predictor.step.ends})

    def _less_first(self, predictor: Predictor, parts: Floats) -> Combinations:
        own, positions = np.zeros_like(parts), self.positions(self._relations_with[predictor])
        own[:, positions] = parts[:, positions]
        return Combinations.from_first(self.fit.estimate, own)

    def _zeros(self, count: int) -> Floats:
        return np.zeros((1, len(self.design.layout), count))

    def columns(self, positions: Integers) -> Combinations:
        parts = self._zeros(len(positions))
        parts[0, positions, np.arange(len(positions))] = 1
        return Combinations.of(self.fit.estimate, parts)

    def _with_interval(self, one: Combinations, means: int = 2) -> Contrast:
        value, df = float(one.estimates[0]), one.degrees
        if not (self.fit.estimate.is_testable and one.stderr[0] > 0 and df[0] > 0):
            return Contrast(value)
        if means > 2:
            critical = studentized_range.criticals(self.fit.level, means, df) / math.sqrt(2)
        else:
            critical = t_criticals(self.fit.level, df)
        margin = float(critical[0] * one.stderr[0])
        return Contrast(value, value - margin, value + margin)

    @cached_property
    def _relations_with(self) -> dict[Predictor, list[Relation]]:
        found = defaultdict(list)
        for relation in self.relations:
            for predictor in relation.predictors:
                found[predictor].append(relation)
        return found

    def has_own_slope(self, predictor: Predictor) -> bool:
        """Whether its column's average slope comes from its terms alone, and not from an offset or a diff() too."""
        formula = self.design.formula
        own = {f for each in self._relations_with[predictor] for term in each.terms for f in formula.terms[term]}
        others = (f for f in formula.factors_and_offsets if f not in own and not f.categorical)
        is_shared = any(predictor.name in smooth_inputs(factor.expression) for factor in others)
        return predictor.kind == "line" and isinstance(predictor.factor.expression, Name) and not is_shared

    @cached_property
    def average_slopes(self) -> dict[str, tuple[Contrast, float]]:
        """With their p-values. This is the one pass over the rows, which is not tried again if it is refused."""
        found = defaultdict[str, tuple[Contrast, float]](lambda: (Contrast(math.nan), math.nan))
        with suppress(LeastwiseError):
            columns = slopes(self.fit.estimate, self.rows, self.fit.level).columns
            rows = zip(*(columns[key] for key in ("name", "estimate", "low", "high", "p")), strict=True)
            for name, value, low, high, p in rows:
                found[name] = Contrast(value) if math.isnan(p) else Contrast(value, low, high), p
        return found
