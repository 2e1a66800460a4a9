"""Marginal means and their pairwise contrasts (Searle, Speed and Milliken, 1980), with the defaults of emmeans."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.design.design import Design
from leastwise.design.formula.expressions import Name, names_in
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.after.answer import Answer
from leastwise.inference.after.linear import Combinations, as_lists, inferred, undefined_notes
from leastwise.prediction.grid import Settings, categories, grid
from leastwise.prediction.settings import check_free, held_notes, input_named, range_notes
from leastwise.support import limits, studentized_range
from leastwise.support.arrays import Floats
from leastwise.support.distributions import t_critical
from leastwise.support.wording import Caution, in_formula, listed, quoted, suggestion

Names = str | Sequence[str] | None

ADJUSTMENTS = {
    "tukey": "The contrasts' p-values and intervals have Tukey's adjustment",
    "holm": "The contrasts' p-values have Holm's adjustment, and their intervals Bonferroni's",
    "none": "The contrasts are not adjusted for their number",
}


def term_names(design: Design, term: Names, by: Names) -> tuple[list[str], list[str]]:
    """From names, or from text such as "a", "a:b" or "a | b"."""

    def split(names: Names, sign: str) -> list[str]:
        if not isinstance(names, str):
            return list(names) if isinstance(names, Sequence) else [str(names)] * (names is not None)
        return [names] if names in design.variables or names in categories(design) else names.split(sign)

    if isinstance(term, str) and by is None and len(sides := split(term, "|")) == 2:
        term, by = sides
    own, within = ([input_named(design, name) for name in split(names, ":")] for names in (term, by))
    if not own or len({*own, *within}) < len(own + within):
        raise LeastwiseError("Name each predictor once, as in 'a', 'a:b' or 'a | b'.")
    return own, within


class Means:
    def __init__(self, estimate: Estimate, term: Names, by: Names, hold: Settings, level: float) -> None:
        self.estimate, self.hold, self.level = estimate, hold, level
        self.names, self.by = term_names(estimate.design, term, by)
        check_free(varying := [*self.by, *self.names], hold)
        levels = categories(estimate.design)
        if numeric := [name for name in varying if name not in levels]:
            raise LeastwiseError(
                f"Means are for a category, and {quoted(numeric[0])} is a number. Use --slopes or --effect, or write "
                f"C({in_formula(numeric[0])}) in the formula. {suggestion('', levels, 'categories')}"
            )
        if (count := math.prod(len(levels[name]) for name in varying)) > limits.MEANS:
            raise LeastwiseError(f"That makes {count:,} means; the limit is {limits.MEANS:,}. Use fewer levels.")
        cells = list(product(*(levels[name] for name in varying)))
        self.size = math.prod(len(levels[name]) for name in self.names)  # of a family
        self.levels = [":".join(cell[len(self.by) :]) for cell in cells]
        self.within = [":".join(cell[: len(self.by)]) for cell in cells]
        self.grid = grid(estimate, {**hold, **dict(zip(varying, np.array(cells, object).T, strict=True))})

    def means(self) -> Answer:
        estimate, found = self.estimate, Combinations.of(self.estimate, *self.grid)
        values, stderr = found.estimates, found.stderr
        notes = list(undefined_notes(estimate, "mean", values, stderr))
        if estimate.design.formula.absorbed:
            values = stderr = np.full(len(values), np.nan)
            notes = [Caution("With absorbed effects the means are undefined, and only their contrasts are known.")]
        columns = as_lists(inferred(estimate, values, stderr, self.level))
        del columns["t"], columns["p"]
        heading = f"{estimate.target} for"
        return self._answer("means", heading, "level", self.levels, range(len(values)), columns, notes)

    def contrasts(self, adjust: str) -> Answer:
        if (adjust := str(adjust).lower()) not in ADJUSTMENTS:
            raise LeastwiseError(f"The adjustment is 'tukey', 'holm' or 'none', not {quoted(adjust)}.")
        if (count := len(self.levels) * (self.size - 1) // 2) > limits.CONTRASTS:
            raise LeastwiseError(
                f"That makes {count:,} contrasts; the limit is {limits.CONTRASTS:,}. Use fewer levels."
            )
        starts = np.arange(0, len(self.levels), self.size)[:, None]
        first, second = ((starts + side).ravel() for side in np.triu_indices(self.size, 1))
        runs = [slice(start, start + limits.MEANS) for start in range(0, max(count, 1), limits.MEANS)]
        pieces = (self._from_first.less(first[run], second[run]) for run in runs)
        values, stderr = np.hstack([(piece.estimates, piece.stderr) for piece in pieces])
        columns = inferred(self.estimate, values, stderr, self.level)
        for family in np.split(np.arange(count), len(starts)):
            tested = family[~np.isnan(columns["p"][family])]
            if len(tested) > 1 and adjust != "none":
                columns["p"][tested], critical = self._adjusted(adjust, columns["t"][tested], columns["p"][tested])
                margins = critical * stderr[tested]
                columns["low"][tested], columns["high"][tested] = values[tested] - margins, values[tested] + margins
        notes = list(undefined_notes(self.estimate, "contrast", values, stderr))
        if self.size > 2 and self.estimate.is_testable:
            notes.append(ADJUSTMENTS[adjust] + f", within each {':'.join(self.by)}" * bool(self.by) + ".")
        names = [f"{self.levels[a]} - {self.levels[b]}" for a, b in zip(first, second, strict=True)]
        return self._answer("contrasts", "contrast of", "name", names, first, as_lists(columns), notes)

    @cached_property
    def _from_first(self) -> Combinations:
        """What the means share is taken off before any rounding, since it may dwarf their differences."""
        parts, offset = self.grid
        base = parts[:, :, [np.isfinite(parts[0, 0]).argmax()]]
        differences = expansion.add(tuple(parts), tuple(-base), len(parts) + 1)
        return Combinations.of(self.estimate, np.array(differences), offset)

    def _adjusted(self, adjust: str, t: Floats, p: Floats) -> tuple[Floats, float]:
        """A family's p-values, and the standard errors in half of an interval."""
        df, count = self.estimate.df_tests, len(t)
        if adjust == "tukey":
            means, root = (1 + math.sqrt(1 + 8 * count)) / 2, math.sqrt(2)  # as many as make so many pairs
            tails = studentized_range.tail(root * np.abs(t), means, df)
            return tails, studentized_range.critical(self.level, means, df) / root
        order, adjusted = np.argsort(p), np.empty(count)
        adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(count, 0, -1)), 1)
        return adjusted, t_critical(1 - (1 - self.level) / count, df)

    def _answer(
        self,
        key: str,
        heading: str,
        label: str,
        names: list[str],
        cells: Any,
        columns: dict[str, Any],
        notes: list[str],
    ) -> Answer:
        within = [self.within[cell] for cell in cells]
        heading = f"{heading} {':'.join(self.names)}" + f" | {':'.join(self.by)}" * bool(self.by)
        labels = [f"{name} | {level}" for name, level in zip(names, within, strict=True)] if self.by else names
        named = {label: names} | ({"within": within} if self.by else {})
        return Answer(key, heading, labels, named | columns, (*self._notes(), *notes))

    def _notes(self) -> Iterator[str]:
        design, varying = self.estimate.design, {*self.names, *self.by}
        for how in held_notes(self.estimate, varying, self.hold):
            yield f"Means and contrasts are {how}."
        yield from map(Caution, range_notes(design, self.hold))
        if not isinstance(design.formula.response.expression, Name):
            yield f"Means and contrasts are of {design.response}, not of the column as it was measured."
        if partners := [name for name in interacting(design, self.names) if name not in {*varying, *self.hold}]:
            hint = f": see '{':'.join(self.names)} | {partners[0]}'" * (partners[0] in categories(design))
            yield f"{':'.join(self.names)} interacts with {listed(partners)}, so these contrasts may mislead{hint}."


def interacting(design: Design, names: Sequence[str]) -> list[str]:
    """The other inputs that share a term with these."""
    terms = (
        [name for f in term for name in ([f.column or ""] if f.categorical else names_in(f.expression))]
        for term in design.formula.terms
    )
    return list(dict.fromkeys(name for term in terms if set(term) & set(names) for name in term if name not in names))
