"""What goes under a table: how to read it, what makes its columns hard to compare, and each fit's cautions."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from leastwise.estimators.estimate import Estimate
from leastwise.estimators.folds.section import Validation
from leastwise.output.latex import joined
from leastwise.result import Fit
from leastwise.support.wording import percent
from leastwise.tabulation.terms import Terms


def column_names(titles: Sequence[str], headings: Sequence[str]) -> list[str]:
    """What a note calls each column: its title, with its heading or by its number if that is not enough."""
    headed = [
        joined([heading, title], " ") if heading else title for heading, title in zip(headings, titles, strict=True)
    ]
    for names in (titles, headed):
        if all(names) and len(set(names)) == len(names):
            return list(names)
    return [f"column {k}" for k in range(1, len(titles) + 1)]


def legend(fits: Sequence[Fit], level: float | None, stars: Sequence[float]) -> Iterator[str]:
    if any(fit.estimate.offers("errors") for fit in fits):
        below = f"{percent(level)} confidence intervals in brackets" if level else "Standard errors in parentheses"
        marks = [f"{'*' * count} p < {bound:g}" for count, bound in enumerate(stars, 1)]
        yield "; ".join([below, *marks]) + "."
    if any(fit.estimate.design.spec.bootstrap for fit in fits):
        yield "Wild cluster bootstrap p-values in braces" + ("; where given, they decide the stars." if stars else ".")


def comparisons(fits: Sequence[Fit], names: Sequence[str], terms: Terms, statistics: Iterable[str]) -> Iterator[str]:
    if not all(_seem_the_same_rows(a.estimate, b.estimate) for a, b in combinations(fits, 2)):
        yield "The fits use different rows, so their differences are not due to the model alone."
    for category, columns in terms.disputed_baselines().items():
        places = [joined([f"{level} in ", _listed(names[k] for k in where)]) for level, where in columns.items()]
        ending = ". An intercept, or a term that is crossed with it, is measured there too."
        yield joined([f"The reference level of {category} is ", joined(places, "; "), ending])
    shown = set(statistics)
    if "held_out" in shown:
        yield from _fold_notes([fit.estimate for fit in fits], names)
    uncentred = [name for name, fit in zip(names, fits, strict=True) if not fit.estimate.squares.centred]
    if uncentred and shown & {"r2", "adj_r2"}:
        yield joined(["R² is uncentred in ", _listed(uncentred), ", with no intercept."])
    if unfinished := [name for name, fit in zip(names, fits, strict=True) if not fit.converged]:
        yield joined(["The descent has not converged in ", _listed(unfinished), "."])


def cautions(fits: Sequence[Fit], names: Sequence[str]) -> Iterator[str]:
    columns = defaultdict(list)
    for name, fit in zip(names, fits, strict=True):
        for caution in fit.cautions:
            columns[caution].append(name)
    for caution, where in columns.items():
        yield joined(["Caution for ", _listed(where), f": {caution}"])


def _listed(names: Iterable[str]) -> str:
    """All of them, however many, and with any LaTeX kept."""
    *others, last = names
    return joined([joined(others, ", "), last], " and ") if others else last


def _fold_notes(estimates: Sequence[Estimate], names: Sequence[str]) -> Iterator[str]:
    folds, partial = set(), []
    for name, estimate in zip(names, estimates, strict=True):
        if validation := estimate.section(Validation):
            folds.add(validation.description(estimate.design.spec))
            if validation.unpredicted:
                partial.append(name)
    if len(folds) == 1:
        yield f"Held-out errors are over {folds.pop()}."
    elif folds:
        yield "The held-out errors are over different folds, so their differences are not due to the model alone."
    if partial:
        yield joined(["The held-out error leaves out rows that could not be predicted in ", _listed(partial), "."])


def _seem_the_same_rows(a: Estimate, b: Estimate) -> bool:
    """A fit keeps no rows, so this goes by their number and by what both know of the columns that they share."""
    ours, theirs = (each.design.others | each.design.variables for each in (a, b))
    pairs = [
        (getattr(ours[name], measure), getattr(theirs[name], measure))
        for name in ours.keys() & theirs.keys()
        for measure in ("low", "high")
    ]
    if len({(each.design.response, each.design.spec.weights, each.squares.centred) for each in (a, b)}) == 1:
        pairs.append((a.unscaled(math.sqrt(a.squares.total)), b.unscaled(math.sqrt(b.squares.total))))
    return a.n == b.n and all(math.isclose(x, y, rel_tol=1e-11) for x, y in pairs if x is not None and y is not None)
