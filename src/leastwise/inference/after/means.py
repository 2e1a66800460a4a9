"""Marginal means and their pairwise contrasts (Searle, Speed and Milliken, 1980), with the defaults of emmeans."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice

import numpy as np

from leastwise.design.design import Design
from leastwise.design.formula.expressions import Name, names_in
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.after.answer import Answer
from leastwise.inference.after.linear import Combinations, as_lists, inferred, undefined_notes
from leastwise.prediction.back import BackTransform
from leastwise.prediction.grid import Grid, Settings, categories, grid
from leastwise.prediction.nesting import Cell, Nesting
from leastwise.prediction.settings import check_free, held_notes, input_named, range_notes, setting_text
from leastwise.prediction.weighted import check_totals, check_weighted, weighted_grid
from leastwise.support import limits, studentized_range
from leastwise.support.arrays import Floats
from leastwise.support.distributions import t_criticals
from leastwise.support.wording import Caution, in_formula, listed, printable, quoted, suggestion

Names = str | Sequence[str] | None
Numbers = dict[str, Floats]  # by column

ADJUSTMENTS = {
    "tukey": "The contrasts' p-values and intervals have Tukey's adjustment",
    "holm": "The contrasts' p-values have Holm's adjustment, and their intervals Bonferroni's",
    "none": "The contrasts are not adjusted for their number",
}


def term_names(design: Design, term: Names, by: Names) -> tuple[list[str], list[str]]:
    """From names, or from text such as "a", "a:b" or "a | b"."""

    def split(names: Names, sign: str) -> list[str]:
        if names is None:
            return []
        if not isinstance(names, str):
            return list(names) if isinstance(names, Sequence) else [str(names)]
        return [names] if names in design.variables or names in categories(design) else names.split(sign)

    if isinstance(term, str) and by is None and len(sides := split(term, "|")) == 2:
        term, by = sides
    own, within = ([input_named(design, name) for name in split(names, ":")] for names in (term, by))
    if not own or len({*own, *within}) < len(own + within):
        raise LeastwiseError("Name each predictor once, as in 'a', 'a:b' or 'a | b'.")
    return own, within


def ratio_rate(design: Design) -> float | None:
    """For a logged column, whose ratios are exp(rate × difference). With a shift, as in log(y + 1), they are not."""
    back = BackTransform.of(design.spec)
    if back is None or [step.operation for step in back.curve] not in (["log"], ["log2"], ["log10"]):
        return None
    inside = back.steps[back.steps.index(back.curve[0]) :]
    return None if any(step.operation == "+" for step in inside) else back.rate


def ratios(rate: float, differences: Floats) -> Floats:
    """From the rows of estimates, low ends and high ends."""
    with np.errstate(over="ignore"):
        found = np.exp(rate * differences[[0, 1, 2] if rate > 0 else [0, 2, 1]])
    return np.where(np.isinf(found), np.nan, found)


class Means:
    def __init__(
        self, estimate: Estimate, term: Names, by: Names, hold: Settings, level: float, weighted: bool = False
    ) -> None:
        self.estimate, self.hold, self.level, self.weighted = estimate, hold, level, weighted
        if weighted:
            check_weighted(estimate.design)
            check_totals(estimate)
        names, by = term_names(estimate.design, term, by)
        check_free(varying := [*by, *names], hold)
        levels = categories(estimate.design)
        if numeric := [name for name in varying if name not in levels]:
            raise LeastwiseError(
                f"Means are for a category, and {quoted(numeric[0])} is a number. Use --slopes or --effect, or write "
                f"C({in_formula(numeric[0])}) in the formula. {suggestion('', levels, 'categories')}"
            )
        self.nesting = Nesting(estimate, hold)
        self.by = self.nesting.with_outer(by)
        self.names = [name for name in self.nesting.with_outer(names) if name not in self.by]
        if not self.names:
            raise LeastwiseError(
                printable(f"{listed(by)} lies within {listed(names)}, so leave it out, or ask for ")
                + quoted(f"{':'.join(by)} | {':'.join(names)}")
                + "."
            )
        cells = list(islice(self.nesting.cells([*self.by, *self.names], {}), limits.MEANS + 1))
        if len(cells) > limits.MEANS:
            raise LeastwiseError(f"That makes too many means; the limit is {limits.MEANS:,}. Use fewer levels.")
        if not cells:
            raise LeastwiseError("No row has the levels that are held. Hold others.")
        self.cells = {name: [cell[name] for cell in cells] for name in (*self.names, *self.by)}
        self.levels = [":".join(cell[name] for name in self.names) for cell in cells]
        self.within = [":".join(cell[name] for name in self.by) for cell in cells]
        families = groupby(cells, lambda cell: [cell[name] for name in self.by])
        self.sizes = [len(list(family)) for _, family in families]
        self.grid = self._averaged(cells) if self.nesting.nests else self._at(cells)

    def _at(self, cells: Sequence[Cell]) -> Grid:
        settings = {name: np.array([cell[name] for cell in cells], object) for name in cells[0]}
        return (weighted_grid if self.weighted else grid)(self.estimate, {**self.hold, **settings})

    def _averaged(self, cells: list[Cell]) -> Grid:
        """Over the nested levels within each cell, a bounded number of them at a time."""
        inner = ((k, *each) for k, cell in enumerate(cells) for each in self.nesting.averaged(cell, self.weighted))
        columns, offset = np.zeros((len(cells), len(self.estimate.design.layout))), np.zeros(len(cells))
        while some := list(islice(inner, limits.MEANS)):
            owners, settings, shares = zip(*some, strict=True)
            found = self._at(settings)
            np.add.at(columns, list(owners), (found.parts.sum(axis=0) * shares).T)
            np.add.at(offset, list(owners), found.offset * shares)
        return Grid(columns.T[None], offset)

    def means(self) -> Answer:
        estimate, found = self.estimate, Combinations.of(self.estimate, *self.grid)
        values, stderr = found.estimates, found.stderr
        notes = list(undefined_notes(estimate, "mean", values, stderr, found.degrees))
        if estimate.design.formula.absorbed:
            values = stderr = np.full(len(values), np.nan)
            notes = [Caution("With absorbed effects the means are undefined, and only their contrasts are known.")]
        columns = inferred(estimate, values, stderr, self.level, found.degrees)
        del columns["t"], columns["p"]
        if back := BackTransform.of(estimate.design.spec):
            *names, mean = back.column_names(estimate)
            columns |= zip(names, back(_intervals(columns)), strict=True)
            if estimate.smearing:
                columns[mean] = back.mean(values, estimate.smearing)
            if not estimate.design.formula.absorbed:
                notes.append(printable(f"{listed(names)} are in {back.column}'s own units."))
        answer = self._answer("means", f"{estimate.target} for", self.levels, range(len(values)), columns, notes)
        return replace(answer, cells=self.cells)

    def contrasts(self, adjust: str) -> Answer:
        if (adjust := str(adjust).lower()) not in ADJUSTMENTS:
            raise LeastwiseError(f"The adjustment is 'tukey', 'holm' or 'none', not {quoted(adjust)}.")
        counts = [math.comb(size, 2) for size in self.sizes]
        if (count := sum(counts)) > limits.CONTRASTS:
            raise LeastwiseError(
                f"That makes {count:,} contrasts; the limit is {limits.CONTRASTS:,}. Use fewer levels."
            )
        starts = np.cumsum([0, *self.sizes])
        pairs = [np.add(np.triu_indices(size, 1), start) for size, start in zip(self.sizes, starts, strict=False)]
        first, second = np.hstack(pairs)
        runs = [slice(start, start + limits.MEANS) for start in range(0, max(count, 1), limits.MEANS)]
        found = Combinations.from_first(self.estimate, *self.grid)
        pieces = (found.less(first[run], second[run]) for run in runs)
        values, stderr, df = np.hstack([(piece.estimates, piece.stderr, piece.degrees) for piece in pieces])
        columns = inferred(self.estimate, values, stderr, self.level, df)
        for size, family in zip(self.sizes, np.split(np.arange(count), np.cumsum(counts)[:-1]), strict=True):
            tested = family[~np.isnan(columns["p"][family])]
            if size > 2 and len(tested) and adjust != "none":
                t, p = columns["t"][tested], columns["p"][tested]
                columns["p"][tested], critical = self._adjusted(adjust, size, t, p, df[tested])
                margins = critical * stderr[tested]
                columns["low"][tested], columns["high"][tested] = values[tested] - margins, values[tested] + margins
        notes = list(undefined_notes(self.estimate, "contrast", values, stderr, df))
        if max(self.sizes) > 2 and self.estimate.is_testable:
            scope = f", within each {':'.join(self.by)}" if self.by else ""
            notes.append(f"{ADJUSTMENTS[adjust]}{scope}.")
        if rate := ratio_rate(self.estimate.design):
            columns |= zip(("ratio", "ratio_low", "ratio_high"), ratios(rate, _intervals(columns)), strict=True)
            notes.append("A ratio is of the first level to the second, in the column's own units.")
        names = [f"{self.levels[a]} - {self.levels[b]}" for a, b in zip(first, second, strict=True)]
        return self._answer("contrasts", "contrast of", names, first, columns, notes)

    def _adjusted(self, adjust: str, means: int, t: Floats, p: Floats, df: Floats) -> tuple[Floats, Floats]:
        """A family's p-values, and the standard errors in half of each interval. Its `means` count undefined ones."""
        count, root = len(t), math.sqrt(2)
        if adjust == "tukey":
            tails = studentized_range.tail(root * np.abs(t), means, df)
            return tails, studentized_range.criticals(self.level, means, df) / root
        order, adjusted = np.argsort(p), np.empty(count)
        adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(count, 0, -1)), 1)
        return adjusted, t_criticals(1 - (1 - self.level) / count, df)

    def _answer(
        self, key: str, heading: str, names: list[str], rows: Iterable[int], columns: Numbers, notes: list[str]
    ) -> Answer:
        """`rows` are those of the means that the names belong to."""
        heading, labels = f"{heading} {':'.join(self.names)}", names
        named = {"level" if key == "means" else "name": names}
        if self.by:
            heading += f" | {':'.join(self.by)}"
            named["within"] = [self.within[row] for row in rows]
            labels = [f"{name} | {level}" for name, level in zip(names, named["within"], strict=True)]
        return Answer(key, heading, labels, named | as_lists(columns), (*self._notes(), *notes))

    def _notes(self) -> Iterator[str]:
        design, varying = self.estimate.design, {*self.names, *self.by}
        if self.weighted:
            held = listed([setting_text(design, *each) for each in self.hold.items()])
            at = f"at {printable(held)}, " if held else ""
            yield f"Means and contrasts are {at}averaged over the fitted rows with their weights."
        else:
            for how in held_notes(self.estimate, varying, self.hold):
                yield f"Means and contrasts are {how}."
                if design.spec.weights is not None:
                    yield "Those averages do not use the weights. For ones that do, add --weighted (weighted=True)."
        for name, nest in self.nesting.nests.items():
            yield printable(
                f"{name} is nested in {listed(list(nest.outer))}, so only its levels with rows there count."
            )
        yield from map(Caution, range_notes(design, self.hold))
        if not isinstance(design.formula.response.expression, Name):
            yield f"The estimates of means and contrasts are of {design.response}, not of the column as measured."
        settled = {*varying, *self.hold, *self.nesting.nests}
        if partners := [name for name in interacting(design, self.names) if name not in settled]:
            hint = f": see '{':'.join(self.names)} | {partners[0]}'" if partners[0] in categories(design) else ""
            yield f"{':'.join(self.names)} interacts with {listed(partners)}, so these contrasts may mislead{hint}."


def _intervals(columns: Numbers) -> Floats:
    return np.array([columns["estimate"], columns["low"], columns["high"]])


def interacting(design: Design, names: Sequence[str]) -> list[str]:
    """The other inputs that share a term with these."""
    terms = (
        [name for f in term for name in ([f.column or ""] if f.categorical else names_in(f.expression))]
        for term in design.formula.terms
    )
    return list(dict.fromkeys(name for term in terms if set(term) & set(names) for name in term if name not in names))
