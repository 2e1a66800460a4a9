"""The estimated effects, as a fit keeps and saves them: their table, and their part in a prediction."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leastwise.data.columns import Grouping
from leastwise.data.levels import in_order
from leastwise.design.block import Block
from leastwise.design.linear import linear_predictor
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Ability, Estimate, Section
from leastwise.moments.keyed import Codebook, Index, factorised, first_rows
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.hashing import combined
from leastwise.support.wording import counted, listed, number, quoted
from leastwise.transforms.effects.dynamics import lag_cautions
from leastwise.transforms.effects.trends import Trends


@frozen
class Names:
    """A column's levels that are not whole numbers. Their keys are hashes, which another version may make otherwise."""

    keys: Integers
    texts: list[str]

    @classmethod
    def of(cls, codebook: Codebook) -> "Names":
        keys, texts = list[Integers]([np.zeros(0, np.int64)]), list[str]()
        for run in codebook.distinct_runs():
            is_text = run.cells.dtype == pl.String
            if is_text or run.cells.dtype.is_numeric():
                is_whole = run.cells.cast(pl.Int64, strict=False).fill_null(0).to_numpy() == run.keys
                run = run.take(np.flatnonzero(~is_whole))
            keys.append(run.keys)
            texts += run.cells.to_list() if is_text else run.levels(np.arange(len(run.keys)))
        return cls(np.concatenate(keys), texts)

    @cached_property
    def _levels(self) -> dict[int, str]:
        levels = Grouping(self.keys, np.array(self.texts, object)).levels(np.arange(len(self.keys)))
        return dict(zip(self.keys.tolist(), levels, strict=True))

    @cached_property
    def _keys(self) -> dict[str, int]:
        return {level: key for key, level in self._levels.items()}

    def spelt(self, keys: Integers) -> list[str]:
        return [self._levels.get(key, str(key)) for key in keys.tolist()]

    def keys_for(self, new: Grouping) -> Integers:
        """As the fit had them."""
        if not self.texts:
            return new.keys
        keys, codes = factorised(new.keys)
        levels = new.levels(first_rows(codes, len(keys)))
        return np.array(list(map(self._keys.get, levels, keys.tolist())), np.int64)[codes]


@frozen
class Effect:
    """Each array has an entry for each level, in the order of their combined keys."""

    keys: dict[str, Integers]  # by column
    values: Floats
    rows: Integers  # not counting singletons
    components: Integers  # levels of different effects can be compared only within one

    @property
    def name(self) -> str:
        return "^".join(self.keys)

    @property
    def levels(self) -> int:
        return int(np.count_nonzero(self.rows))

    @cached_property
    def index(self) -> Index:
        return Index(combined(list(self.keys.values())))


@frozen
class Slopes:
    """The lists have an entry for each column. The effect's own values are those at the trends' origins."""

    trends: Trends
    values: list[Floats]
    lacking: list[Integers]  # the levels whose rows do not determine it, and whose value is 0


@frozen
class Dependency:
    """A sum over the columns and the levels that was zero in every row fitted. A row that breaks it is undetermined."""

    coefficients: Floats
    values: list[Floats]  # for each effect, and then each slope
    tolerance: float


@dataclass(frozen=True)
class Effects(Section):
    kind = "effects"

    each: list[Effect]
    names: dict[str, Names]  # by column
    dependencies: list[Dependency]
    singletons: int
    rank: int
    unnested_rank: int  # of the constant and the effects that no cluster contains
    within_total: float  # the sum of squares that they leave of the response
    slopes: Slopes | None = None

    @property
    def labels(self) -> list[str]:
        """As the formula has them."""
        labels = [effect.name for effect in self.each]
        if self.slopes:
            labels[self.slopes.trends.effect] += f"[{', '.join(self.slopes.trends.origins)}]"
        return labels

    def lacks(self, estimate: Estimate) -> Mapping[Ability, str]:
        remedy = "which absorbing does not give. With few levels, write C(name) among the regressors instead."
        return {
            "confidence intervals": f"the errors of the effects, {remedy}",
            "prediction intervals": f"the errors of the effects, {remedy}",
            "diagnostics": f"the effects as columns, {remedy}",
        }

    @property
    def df_absorbed(self) -> int:
        return self.rank

    @property
    def df_nested(self) -> int:
        return self.rank - self.unnested_rank

    def r2_within(self, estimate: Estimate) -> float:
        return 1 - estimate.squares.residual / self.within_total if self.within_total else math.nan

    def alias_reasons(self, estimate: Estimate, positions: Integers, reasons: list[str]) -> list[str]:
        nothing = f"the effects of {listed(self.labels)} leave nothing of it"
        if not estimate.solved:
            return [nothing] * len(positions)
        norms = estimate.solved.moments.norms[positions]
        return [f"beyond the effects, {why}" if norm else nothing for why, norm in zip(reasons, norms, strict=True)]

    def notes(self, estimate: Estimate) -> Iterator[str]:
        if self.singletons:
            yield (
                f"Left out {counted(self.singletons, 'singleton')}: a row that is alone in a level of an absorbed "
                "effect, or is once others have gone, is fitted exactly and says nothing about the slopes."
            )
        first, *others = self.each
        if others and (sets := np.count_nonzero(np.bincount(first.components, first.rows))) > 1:
            yield f"The levels form {sets:,} sets that no row connects. Effects can be compared only within a set."
        units = [effect for effect in self.each if estimate.design.spec.unit in effect.keys]
        if units:
            yield from lag_cautions(estimate, max(effect.levels for effect in units))

    def _sizes(self) -> Iterator[tuple[str, int]]:
        return zip(self.labels, (effect.levels for effect in self.each), strict=True)

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        sizes = [f"{label} ({counted(levels, 'level')})" for label, levels in self._sizes()]
        return [("Absorbed", ", ".join(sizes)), ("Within R²", number(self.r2_within(estimate)))]

    def record(self, estimate: Estimate) -> dict[str, Any]:
        absorbed = [{"name": label, "levels": levels} for label, levels in self._sizes()]
        return {"absorbed": absorbed, "n_singletons": self.singletons, "r2_within": self.r2_within(estimate)}

    def predict(self, estimate: Estimate, block: Block, predictions: Floats) -> Floats:
        codes = [self._levels_in(block, effect) for effect in self.each]

        def total(values: list[Floats]) -> Floats:
            effects = np.sum([values[k][levels] for k, levels in enumerate(codes)], axis=0)
            if self.slopes:
                self.slopes.trends.subtract(
                    effects[None], [-each[:, None] for each in values[len(codes) :]], block, codes
                )
            return effects

        slopes = self.slopes.values if self.slopes else []
        predictions = predictions + total([effect.values for effect in self.each] + slopes)
        first, *others = (effect.components[levels] for effect, levels in zip(self.each, codes, strict=True))
        for components in others:
            predictions[components != first] = np.nan
        for dependency in self.dependencies:
            gaps = linear_predictor(estimate.design, dependency.coefficients[None], block) + total(dependency.values)
            predictions[np.abs(gaps) > dependency.tolerance] = np.nan
        return predictions

    def unseen(self, block: Block) -> dict[str, Mask]:
        """By effect, the rows with a level that the fit never saw."""
        return {effect.name: rows for effect in self.each if (rows := self._codes(block, effect) < 0).any()}

    def left_out(self, block: Block) -> Mask | None:
        if not self.singletons:
            return None
        return np.logical_or.reduce([effect.rows[self._codes(block, effect)] == 0 for effect in self.each])

    def _codes(self, block: Block, effect: Effect) -> Integers:
        return effect.index.find(combined([self.names[name].keys_for(block.groupings[name]) for name in effect.keys]))

    def _levels_in(self, block: Block, effect: Effect) -> Integers:
        if (codes := self._codes(block, effect)).min() < 0:
            row = codes.argmin()
            levels = listed([quoted(block.groupings[name].levels(np.array([row]))[0]) for name in effect.keys])
            raise LeastwiseError(
                f"The absorbed effect {quoted(effect.name)} has the level {levels} on {block.places.name(row)}, which "
                "the fit never saw. Correct it, leave out that row, or fit again with such rows."
            )
        return codes

    def _listed(self) -> list[tuple[str, Effect]]:
        """Each effect where the columns of its slopes are zero, and then each slope."""
        found = [(effect.name, effect) for effect in self.each]
        if self.slopes:
            trends = self.slopes.trends
            effect = self.each[trends.effect]
            at_zero = effect.values
            for name, values, lacking in zip(trends.origins, self.slopes.values, self.slopes.lacking, strict=True):
                at_zero, shown = at_zero - values * trends.origins[name], values.copy()
                shown[lacking] = np.nan
                found.append((f"{effect.name}[{name}]", replace(effect, values=shown)))
            found[trends.effect] = effect.name, replace(effect, values=at_zero)
        return found

    def table(self) -> dict[str, Any]:
        effects, levels, orders, found = list[str](), list[str](), [], self._listed()
        for label, effect in found:
            spelt = [self.names[name].spelt(keys) for name, keys in effect.keys.items()]
            ranks = [
                _ranks(texts) if self.names[name].texts else keys
                for (name, keys), texts in zip(effect.keys.items(), spelt, strict=True)
            ]
            order = np.lexsort(ranks[::-1])
            orders.append(order + len(levels))
            effects += [label] * len(order)
            levels += map("^".join, zip(*spelt, strict=True))
        order = np.concatenate(orders)
        values, rows, labels = (
            np.concatenate([getattr(effect, field) for _, effect in found])[order]
            for field in ("values", "rows", "components")
        )
        table = {"effect": effects, "level": [levels[k] for k in order.tolist()], "estimate": values, "rows": rows}
        if self.each[1:]:
            _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
            table["component"] = first.argsort().argsort()[codes] + 1
        return table


def _ranks(levels: list[str]) -> Integers:
    rank = {level: k for k, level in enumerate(in_order(set(levels)))}
    return np.array([rank[level] for level in levels])
