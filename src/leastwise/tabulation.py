"""Chooses what a table of several fits says."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.folds.section import Validation
from leastwise.inference.events.staggered import Events
from leastwise.output.side_by_side import Figure, Row, SideBySide
from leastwise.output.summary import shown_columns
from leastwise.result import Fit
from leastwise.support.checks import check_level, check_whole
from leastwise.support.wording import listed, printable, quoted, suggestion

_STAR_LEVELS = (0.05, 0.01, 0.001)


def table(
    fits: Fit | Iterable[Fit] | Mapping[str, Fit],
    *,
    titles: Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    digits: int | None = None,
    decimals: int | None = None,
    stars: bool | Sequence[float] = False,
) -> SideBySide:
    """Set fits side by side: estimates over standard errors, then absorbed effects, the kind of errors, N and R².

    A fit that was cross-validated shows its held-out error too.

    `titles`, or the keys of a dict of fits, head the columns. `keep` chooses terms and their order, and `drop` leaves
    some out; each takes columns' names or whole terms. `rename` maps a column, a response or an effect to its label.
    Figures have `digits` significant digits (4), or else `decimals` places. `stars` marks p below 0.05, 0.01 and
    0.001, or below the levels given.
    """
    if isinstance(fits, Mapping):
        fits, titles = list(fits.values()), titles or list(map(str, fits))
    fits = list(fits) if isinstance(fits, Iterable) else [fits]
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise LeastwiseError("A table needs one fit or more, and nothing else. Write lw.table([first, second]).")
    titles = [f"({k})" for k in range(1, len(fits) + 1)] if titles is None else _several(titles)
    if len(titles) != len(fits):
        raise LeastwiseError(f"There are {len(fits)} fits but {len(titles)} titles. Give one title for each.")
    levels = sorted(
        map(check_level, stars) if isinstance(stars, Iterable) else _STAR_LEVELS * bool(stars), reverse=True
    )
    rounding, labels = _Rounding(digits, decimals), _labels(fits, rename or {})

    def label(name: str) -> str:
        return labels.get(name, name)

    dropped = set(_columns_named(fits, drop))
    names = dict.fromkeys(name for fit in fits for name in _names(fit)) if keep is None else _columns_named(fits, keep)
    shown = [name for name in names if name not in dropped]
    columns = [_figures(fit, rounding, levels) for fit in fits]
    estimates = [
        Row(label(name), statistic, [column.get(name, ("", ""))[k] for column in columns])
        for name in shown
        for k, statistic in enumerate(["estimate", "std. error"])
    ]
    facts = [dict(_facts(fit, label, rounding)) for fit in fits]
    order = sorted(dict.fromkeys(name for each in facts for name in each), key=_place)
    sections = [
        [Row("Response", "", [label(fit.estimate.design.response) for fit in fits])],
        [row for row in estimates if any(row.cells)],
        [Row(name, "", [each.get(name, "") for each in facts]) for name in order],
    ]
    notes = [printable(note) for note in _notes(fits, titles, levels)]
    return SideBySide(titles, list(filter(None, sections)), notes, tuple(path for fit in fits for path in fit._inputs))


@dataclass(frozen=True)
class _Rounding:
    digits: int | None
    decimals: int | None

    def __post_init__(self) -> None:
        check_whole("number of digits", self.digits, 1)
        check_whole("number of decimals", self.decimals, 0)
        if None not in (self.digits, self.decimals) or max(self.digits or 0, self.decimals or 0) > 17:
            raise LeastwiseError("Round by either digits or decimals, to 17 at most.")

    def __call__(self, value: float, stars: str = "") -> Figure | str:
        if not math.isfinite(value):
            return ""
        if self.decimals is not None:
            return Figure(value, f"{value:z.{self.decimals}f}", stars)
        digits = self.digits or 4
        text = f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value:z#.{digits}g}"
        return Figure(value, text.rstrip(".").replace(".e", "e") if value else "0", stars)


def _figures(fit: Fit, rounded: _Rounding, levels: Sequence[float]) -> dict[str, tuple[Figure | str, Figure | str]]:
    columns = shown_columns(fit)
    return {
        name: (rounded(value, "*" * sum(p < level for level in levels)) or "aliased", rounded(stderr))
        for name, value, stderr, p in zip(*(columns[key] for key in ("name", "estimate", "stderr", "p")), strict=True)
    }


def _names(fit: Fit) -> list[str]:
    return shown_columns(fit)["name"]


def _several(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _columns_named(fits: Sequence[Fit], names: str | Sequence[str]) -> dict[str, None]:
    """A term stands for all its columns."""
    known: dict[str, list[str]] = {}
    for fit in fits if names else ():
        design, events = fit.estimate.design, fit.estimate.section(Events)
        for number, term in enumerate(design.terms):
            if events and number == events.term:
                known.setdefault(term.label, []).extend(events.names)
            else:
                known.setdefault(term.label, []).extend(map(design.name_at, term.positions))
        known = {name: [name] for name in _names(fit)} | known
    for name in _several(names):
        if name not in known:
            raise LeastwiseError(f"No fit has a term {quoted(name)}. {suggestion(name, known, 'terms')}")
    return dict.fromkeys(column for name in _several(names) for column in known[name])


def _effects(fit: Fit) -> list[str]:
    return fit.estimate.design.formula.effect_labels()


def _labels(fits: Sequence[Fit], rename: Mapping[str, str]) -> dict[str, str]:
    known = {name for fit in fits for name in (*_names(fit), fit.estimate.design.response, *_effects(fit))}
    for name in rename:
        if name not in known:
            raise LeastwiseError(
                f"No fit has {quoted(name)} to rename. {suggestion(str(name), sorted(known), 'names')}"
            )
    return {name: str(label) for name, label in rename.items()}


_PRETREND = "Earlier periods, p"
_MEASURES = ("N", "R²", "Within R²", "Held-out RMSE", "Held-out within", _PRETREND)
_LAST_ROWS = ("Method", "Instrumented", "Weights", "Standard errors", "Clusters", *_MEASURES)


def _place(name: str) -> int:
    return _LAST_ROWS.index(name) if name in _LAST_ROWS else -1


def _facts(fit: Fit, label: Callable[[str], str], rounded: _Rounding) -> Iterator[tuple[str, Figure | str]]:
    estimate, spec = fit.estimate, fit.estimate.design.spec
    yield from ((f"{label(effect)} effects", "yes") for effect in _effects(fit))
    if "method" in estimate.settings:
        yield "Method", estimate.method
    if count := spec.formula.instrumented:
        yield "Instrumented", ", ".join(label(term.label) for term in estimate.design.terms[-count:])
    if spec.weights:
        yield "Weights", spec.weights
    errors = estimate.covariance.description if estimate.covariance else "classical"
    if clusters := spec.errors.clusters and estimate.covariance:
        errors = f"by {', '.join(spec.errors.clusters)}" + f" ({clusters.kind.upper()})" * (clusters.kind != "cluster")
    yield "Standard errors", errors if estimate.offers("errors") else "none"
    if clusters and clusters.kind == "cluster" and not spec.errors.clusters[1:]:
        yield "Clusters", Figure(clusters.df + 1, f"{clusters.df + 1:,}")
    yield "N", Figure(fit.n, f"{fit.n:,}")
    for name, share in (("R²", fit.r2), ("Within R²", fit.r2_within if estimate.df_absorbed else math.nan)):
        if math.isfinite(share):
            yield name, Figure(share, f"{share:z.3f}")
    if (events := estimate.section(Events)) and math.isfinite(p := events.pretrend.p):
        yield _PRETREND, Figure(p, f"{p:.3f}")
    if validation := estimate.section(Validation):
        yield validation.title, rounded(validation.rmse) or "undefined"


def _notes(fits: Sequence[Fit], titles: Sequence[str], levels: Sequence[float]) -> Iterator[str]:
    if any(fit.estimate.offers("errors") for fit in fits):
        marks = (f"{'*' * count} p < {level:g}" for count, level in enumerate(levels, 1))
        yield "; ".join(["Standard errors in parentheses", *marks]) + "."
    if not all(_seem_the_same_rows(a.estimate, b.estimate) for a, b in combinations(fits, 2)):
        yield "The fits use different rows, so their differences are not due to the model alone."
    yield from _fold_notes([fit.estimate for fit in fits], titles)
    if uncentred := [title for title, fit in zip(titles, fits, strict=True) if not fit.estimate.squares.centred]:
        yield f"R² is uncentred in {listed(uncentred)}, with no intercept."
    if unfinished := [title for title, fit in zip(titles, fits, strict=True) if not fit.converged]:
        yield f"The descent has not converged in {listed(unfinished)}."


def _fold_notes(estimates: Sequence[Estimate], titles: Sequence[str]) -> Iterator[str]:
    folds, partial = set(), []
    for title, estimate in zip(titles, estimates, strict=True):
        if validation := estimate.section(Validation):
            folds.add(validation.description(estimate.design.spec))
            if validation.unpredicted:
                partial.append(title)
    if len(folds) == 1:
        yield f"Held-out errors are over {folds.pop()}."
    elif folds:
        yield "The held-out errors are over different folds, so their differences are not due to the model alone."
    if partial:
        yield f"The held-out error leaves out rows that could not be predicted in {listed(partial)}."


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
