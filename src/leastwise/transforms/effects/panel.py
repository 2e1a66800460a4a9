"""From the first pass to moments with the effects absorbed, refined by further passes where they fall short."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, partial
from operator import add

import numpy as np

from leastwise.design.block import Block, Key
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.problem import Problem
from leastwise.estimators.rounding import Squares
from leastwise.moments.basis import alias_tolerance
from leastwise.moments.dominance import dwarfed
from leastwise.moments.keyed import Codebook, Index, first_rows
from leastwise.moments.moments import Moments
from leastwise.moments.system import System
from leastwise.moments.tally import block_moments
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.support.hashing import combined
from leastwise.support.wording import listed, quoted
from leastwise.transforms.effects.absorption import absorbed, settled
from leastwise.transforms.effects.effects import Dependency, Effect, Effects, Names, Slopes
from leastwise.transforms.effects.gathering import LevelSums, PanelSums, level_sums
from leastwise.transforms.effects.graph import Graph
from leastwise.transforms.effects.solver import Solver, unconverged
from leastwise.transforms.effects.trends import TrendSolver
from leastwise.transforms.effects.within import Within

_FEWEST_DIGITS = 6
_NULL_TOLERANCE = 1e-6  # the values are near 1, and a poorly connected panel costs them digits
_NO_SLOPE_TOLERANCE = 1e-10  # of the range of the times


class Panel:
    """The effects' structure, which all the columns share, the instruments among them."""

    def __init__(self, problem: Problem) -> None:
        gathered, layout = problem.tally.summary(PanelSums), problem.design.widened.layout
        assert gathered and problem.tally.moments
        self.names = gathered.names
        self.problem, self.moments = problem, problem.tally.moments.select(layout)
        self.effects, self.cells = problem.design.formula.absorbed, gathered.cells.totals()
        levels, _, self._sums = zip(*(sums.totals(layout) for sums in gathered.sums), strict=True)
        indices = [Index(keys) for keys in levels]
        codes = [
            index.find(combined([self.cells.keys[name] for name in effect]))
            for index, effect in zip(indices, self.effects, strict=True)
        ]
        (_, rows, weights), level_weights = self.cells, [totals[:, 0, 0].copy() for totals in self._sums]
        self.graph = Graph(codes, list(map(len, levels)), rows, weights or (rows,), None if weights else level_weights)
        self.sloped: TrendSolver | None = None
        for k, slopes in enumerate(problem.design.formula.slopes):
            if slopes:
                times = {name: self.cells.times(name) for name in slopes}
                self.sloped = TrendSolver(self.graph, level_weights, k, times)
        self.solver = self.sloped or Solver(self.graph, level_weights)
        self.kept = self.graph.without_singletons()
        self.used = self.graph.take(self.kept)
        self.n = int(self.used.level_rows[0].sum())
        if not self.n:
            raise LeastwiseError(
                f"No rows are left to fit: each is a singleton, which the effects of {self._names} fit exactly. "
                "Absorb effects whose levels have several rows."
            )
        self._rank_of_effects = self.used.rank(range(len(codes)))
        self.within = Within(layout, self.effects, indices, self.sloped.trends if self.sloped else None)
        self._lost_rounding = False
        self.attempts = self._attempts()

    @cached_property
    def rank(self) -> int:
        """With slopes, it is known only after the first attempt."""
        if not self.sloped:
            return self._rank_of_effects
        singletons = self.moments.rows - self.n  # each takes 1 from the rank
        return self.graph.rank(range(len(self.effects))) + self.sloped.added_rank() - singletons

    @property
    def _names(self) -> str:
        return listed([quoted("^".join(effect)) for effect in self.effects])

    def _attempts(self) -> Iterator[Moments]:
        """The absorbed moments, each time more precisely. The later ones start from what the earlier ones left."""
        moments, sums = self.moments, self._sums
        for number, precise in enumerate((False, False, True)):
            if self.sloped and not number:  # the first pass could not know where each level's times start
                of_slopes = self.problem.rows.fold(self.within.slope_sums, _added, True)
                assert of_slopes
                sums += tuple(each.totals(self.within.layout).totals for each in of_slopes)
            if number:
                rows = self.within.over(self.problem.rows, self.moments.rows)
                found = rows.fold(partial(_Residuals.of, self.within, precise), add, True)
                assert found
                moments, sums = found.moments, tuple(each.totals(self.within.layout).totals for each in found.sums)
            left, stage = absorbed(moments, sums, self.solver)
            self.within = replace(self.within, stages=(*self.within.stages, stage))
            left, self._lost_rounding = settled(left, self._with_rounded_times())
            # A column that seems fully absorbed may be below the first attempt's error, so try again precisely.
            if number or not (self.moments.spreads > 0)[left.norms == 0].any():
                yield replace(left, rows=max(self.n - self.rank, 0))

    def _with_rounded_times(self) -> Moments:
        """The original moments. A column may differ from a trend by nothing but the rounding of the times."""
        if not self.sloped:
            return self.moments
        errors = np.append(0, self.sloped.rounding_error(self.within.stages[0].slopes))
        return self.moments.with_rounding_error(self.moments.rounding_error + np.ldexp(errors, -self.moments.scale))

    def check_dominance(self, system: System, squares: Squares) -> None:
        """What was put down to rounding may be all the rows but a few huge ones. The precise route can tell."""
        leftovers = system.dependencies if len(system.aliased) else None
        is_inexact = leftovers is not None and (np.array(leftovers.squares, float) > 4 * leftovers.noise**2).any()
        if self._lost_rounding or is_inexact or (squares.perfect and squares.residual and system.spare_rows):
            moments = (self.problem.refined or self.problem).tally.moments
            if moments and moments.equilibrated:
                raise dwarfed()

    def guaranteed(self, digits: int | None) -> int | None:
        """Nothing is claimed where the error of the absorbed moments is only estimated, as with three effects."""
        if self.sloped.is_bounded if self.sloped else len(self.effects) <= 2:
            return digits
        if digits is not None and digits < _FEWEST_DIGITS:
            raise unconverged()
        return None

    def rows_left(self, left: Moments) -> Rows:
        """The rows that these absorbed moments are of."""
        return replace(self.fitted_rows, vanished=np.flatnonzero(left.norms == 0)).over(self.problem.rows, self.n)

    @property
    def fitted_rows(self) -> Within:
        used = None if self.n == self.moments.rows else [rows > 0 for rows in self.used.level_rows]
        return replace(self.within, used=used)

    @cached_property
    def response(self) -> Moments:
        """Of the ones and the response. Singletons add nothing to the absorbed moments, but they do to these."""
        ends = self.moments.keys[:: len(self.moments.keys) - 1]
        if self.n == self.moments.rows:
            return self.moments.select(ends)
        rows: Rows = replace(self.fitted_rows, layout=ends, stages=()).over(self.problem.rows, self.n)
        moments = rows.fold(partial(block_moments, precise=False), add, False)
        assert moments
        return moments

    def squares(self, within: Squares) -> Squares:
        """With the total about the mean, and the effects' share in what is explained."""
        moments, power = self.response, int(self.moments.scale[-1]) if self.moments.norms[-1] else 0
        ones, response, _, square = moments.gram.fractions()
        total = square - response**2 / ones
        noise = moments.noise(np.array([-float(response / ones), 1])) + moments.rounding[-1] * moments.norms[-1]
        total = Fraction(0) if total <= 4 * noise**2 else total * Fraction(4) ** (int(moments.scale[-1]) - power)
        residual = math.ldexp(within.residual, 2 * (within.power - power))
        return Squares(residual, float(total - Fraction(residual)), float(total), power, True, within.perfect)

    def estimated(self, system: System, coefficients: Floats, within_total: float) -> Effects:
        """`system` has the absorbed moments of the regressors and the response."""
        design, graph = system.design, self.graph
        values = self._normalised(self._combined(design.layout, np.append(-np.nan_to_num(coefficients[0]), 1)))
        each = []
        for k, effect in enumerate(self.effects):
            cells = first_rows(graph.codes[k], graph.sizes[k]) if effect[1:] else None
            keys = {
                name: self.within.levels[k].keys if cells is None else self.cells.keys[name][cells] for name in effect
            }
            each.append(Effect(keys, values[k], self.used.level_rows[k].astype(np.int64), graph.components[k]))
        dependencies = [self._aliases(system)] if len(system.aliased) else []
        if self.solver.null:
            dependencies.append(Dependency(np.zeros(len(design.names)), self.solver.null, _NULL_TOLERANCE))
        names = {name: Names.of(self.names.get(name, Codebook())) for effect in self.effects for name in effect}
        # As in fixest, slopes count even where they are nested in the clusters.
        unnested, slopes = self.used.rank(self.unnested) + self.rank - self._rank_of_effects, None
        if sloped := self.sloped:
            slopes = Slopes(sloped.trends, values[len(each) :], [np.flatnonzero(~has) for has in sloped.determined])
            if any(map(len, slopes.lacking)):
                dependencies.append(Dependency(np.zeros(len(design.names)), sloped.undetermined(), _NO_SLOPE_TOLERANCE))
        return Effects(each, names, dependencies, self.moments.rows - self.n, self.rank, unnested, within_total, slopes)

    @cached_property
    def unnested(self) -> list[int]:
        """The effects that have a level in more than one cluster, whichever way the rows are clustered."""
        clusters = self.problem.design.spec.errors.clusters
        return [
            k
            for k, effect in enumerate(self.effects)
            if not any(name in effect or self.used.is_nested(k, self.cells.keys[name][self.kept]) for name in clusters)
        ]

    def _combined(self, layout: tuple[Key, ...], factors: Floats) -> list[Floats]:
        """The effects and slopes on a combination of the columns after the first."""
        wide = np.zeros(len(self.within.layout) - 1)
        wide[[self.within.layout.index(key) - 1 for key in layout[1:]]] = factors
        stages = self.within.stages
        by_effect = zip(*(stage.effects + stage.slopes for stage in stages), strict=True)
        values = [np.sum([part @ wide for part in parts], axis=0) for parts in by_effect]
        return [values[0] + sum(stage.centre @ wide for stage in stages), *values[1:]]

    def _normalised(self, values: list[Floats]) -> list[Floats]:
        """Over the rows of each component, every effect but the first has a mean of zero."""
        labels, weights = self.graph.components, self.solver.level_weights
        for k in range(1, len(labels)):
            totals = np.bincount(labels[k], weights[k])
            means = np.bincount(labels[k], weights[k] * values[k]) / np.where(totals, totals, 1)
            values[0], values[k] = values[0] + means[labels[0]], values[k] - means[labels[k]]
        return values

    def _aliases(self, system: System) -> Dependency:
        """A random mix of the aliased columns' dependencies stands for them all."""
        moments = self.moments.select(system.design.layout)
        mix = np.random.default_rng(0).uniform(1, 2, len(system.aliased)) @ system.dependencies.values
        factors = np.ldexp(mix, moments.scale[0] - np.where(moments.norms > 0, moments.scale, moments.scale[0]))[1:]
        slack = np.maximum(alias_tolerance(moments.rounding), 1e-14) * moments.norms / moments.norms[0]
        values = [-each for each in self._combined(system.design.layout, factors)]
        return Dependency(factors[:-1], values, 4 * np.sqrt(moments.rows) * float(np.abs(mix) @ slack))


@frozen
class _Residuals:
    moments: Moments
    sums: tuple[LevelSums, ...]

    @classmethod
    def of(cls, within: Within, precise: bool, block: Block) -> "_Residuals":
        return cls(block_moments(block, precise), level_sums(block, within.effects) + within.slope_sums(block))

    def __add__(self, other: "_Residuals") -> "_Residuals":
        return _Residuals(self.moments + other.moments, _added(self.sums, other.sums))


def _added(a: tuple[LevelSums, ...], b: tuple[LevelSums, ...]) -> tuple[LevelSums, ...]:
    return tuple(map(add, a, b))
