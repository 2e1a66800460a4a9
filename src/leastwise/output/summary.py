"""The parts of a fit's summary, and the summary as text. The report arranges the same parts."""

from __future__ import annotations

import html
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from leastwise.design.design import TermColumns
from leastwise.inference.bootstrap import p_text
from leastwise.inference.events.identification import Unidentified
from leastwise.inference.events.staggered import Events
from leastwise.inference.result import Result
from leastwise.output.record import all_notes, term_columns
from leastwise.prediction.points import Point
from leastwise.support.tables import NO_MATHS, Table
from leastwise.support.wording import LINE, bullets, number, p_value, percent, printable

if TYPE_CHECKING:
    from leastwise.inference.diagnostics import Diagnosis

_EQUATION_TERMS = 12
_TABLE_ROWS = 1000


def _digits_needed(fit: Result) -> int:
    """Terms that cancel, as for a timestamp or a cubic in the year, need more digits for the equation to be usable."""
    cancellation = fit.estimate.cancellation if fit.estimate.squares.total else 1.0
    return min(max(6, 3 + math.ceil(math.log10(max(cancellation, 1)))), 15)


def equation(fit: Result) -> str:
    return " ".join(_addends(fit))


def _wrapped_equation(fit: Result) -> str:
    lines: list[str] = []
    for addend in _addends(fit):
        if lines and cell_len(f"{lines[-1]} {addend}") <= LINE:
            lines[-1] += f" {addend}"
        else:
            lines.append(f"    {addend}" if lines else addend)
    return "\n".join(lines)


def _addends(fit: Result) -> list[str]:
    design, studies = fit.estimate.design, _event_studies(fit)
    unlisted = {design.name_at(position) for term in studies for position in term.positions}
    pairs = zip(fit.coef.tolist(), fit.names, strict=True)
    terms = [(value, name) for value, name in pairs if not math.isnan(value) and name not in unlisted]
    if fit.estimate.selects_terms:
        terms = [(value, name) for k, (value, name) in enumerate(terms) if value or (k == 0 and design.intercept)]
    digits, pieces = _digits_needed(fit), []
    for k, (value, name) in enumerate(terms if len(terms) <= _EQUATION_TERMS + 1 else terms[:_EQUATION_TERMS]):
        piece = f"{'-' if value < 0 else '+'} {number(abs(value), digits)}"
        pieces.append(piece if k == 0 and design.intercept else f"{piece} × {name}")
    if len(terms) > len(pieces):
        pieces.append(f"+ {len(terms) - len(pieces):,} more terms")
    pieces += [f"+ {offset.label}" for offset in design.formula.offsets]
    effects = [*(term.label for term in studies), *design.formula.effect_labels(":")]
    first, *rest = pieces + [f"+ effect of {label}" for label in effects] or ["+ 0"]
    first = first.removeprefix("+ ") if first.startswith("+") else first.replace("- ", "-", 1)
    return list(map(printable, [f"{design.response} =", first, *rest]))


def _event_studies(fit: Result) -> list[TermColumns]:
    """The terms whose coefficients the equation does not list."""
    sections = (each for each in fit.estimate.sections if isinstance(each, Events | Unidentified))
    return [fit.estimate.design.terms[term] for term in sorted({section.term for section in sections})]


def shown_columns(fit: Result, level: float | None = None) -> dict[str, list[Any]]:
    """The coefficients, with the periods and the overall effect in place of the cells of sunab()."""
    columns, design = term_columns(fit, level), fit.estimate.design
    if events := fit.estimate.section(Events):
        cells = [position - (not design.intercept) for position in design.terms[events.term].positions]
        means = events.columns(fit.estimate, level)
        return {key: [*values[: cells[0]], *means[key], *values[cells[-1] + 1 :]] for key, values in columns.items()}
    return columns


def coefficient_table(fit: Result, level: float | None = None, most: int | None = None) -> Table:
    digits, share = _digits_needed(fit), percent(fit.level if level is None else level)
    columns = shown_columns(fit, level)
    formats: dict[str, tuple[str, Callable[[Any], str]]] = {
        "name": ("term", str),
        "estimate": ("estimate", partial(number, digits=digits)),
        "stderr": ("std. error", number),
        "t": ("t", partial(number, digits=4)),
        "df": ("df", _degrees),
        "p": ("p", p_value),
        "low": (f"{share} low", partial(number, digits=digits)),
        "high": (f"{share} high", partial(number, digits=digits)),
        "p_bootstrap": ("bootstrap p", lambda p: p_text(p, fit.estimate.design.spec)),
    }
    if fit.estimate.effective is None:
        del columns["df"]
    cells = {title: map(spell, columns[key][:most]) for key, (title, spell) in formats.items() if key in columns}
    header, rows = list(cells), [list(row) for row in zip(*cells.values(), strict=True)]
    if more := len(columns["name"]) - len(rows):
        rows.append([f"and {more:,} more", *[""] * (len(header) - 1)])
    return Table(header, rows)


def _degrees(df: float) -> str:
    return f"{df:,.0f}" if df >= 100 else number(df, 3)


def shown_coefficients(fit: Result) -> Table:
    table = coefficient_table(fit, most=_TABLE_ROWS)
    return table if fit.estimate.offers("errors") else Table(table.header[:2], [row[:2] for row in table.rows])


def statistics(fit: Result) -> list[tuple[str, str]]:
    """Only those that this kind of fit has."""
    estimate, centring = fit.estimate, "" if fit.estimate.squares.centred else " (uncentred)"
    entries = [("Rows", f"{fit.n:,}" + (f" ({fit.n_skipped:,} skipped)" if fit.n_skipped else ""))]
    if not math.isnan(fit.sigma):
        likeliest = f" (maximum likelihood {number(fit.sigma_ml)})" if estimate.offers("likelihood") else ""
        entries.append(("Residual σ", f"{number(fit.sigma)} on {fit.df_resid:,} df{likeliest}"))
    if estimate.offers("r2"):
        adjusted = "" if math.isnan(fit.adj_r2) else f" (adjusted {number(fit.adj_r2)})"
        entries.append((f"R²{centring}", _defined(fit.r2, number(fit.r2) + adjusted)))
    if estimate.offers("errors") and fit.df_model:
        test = f"{number(fit.f)} on {fit.df_model:,} and {_degrees(fit.f_df)} df, p = {p_value(fit.f_p)}"
        entries.append(("F", _defined(fit.f_p, test.replace("= <", "< "))))
    if estimate.offers("likelihood"):
        criteria = f"{number(fit.loglik)} (AIC {number(fit.aic)}, BIC {number(fit.bic)})"
        entries.append(("Log-likelihood", _defined(fit.loglik, criteria)))
    if fit.estimate.design.spec.weights:
        entries.append(("Weights", fit.estimate.design.spec.weights))
    if fit.estimate.covariance:
        entries.append(("Standard errors", fit.estimate.covariance.description))
    if estimate.effective:
        entries.append(("Tests", "on effective df; --df conventional gives other tools' p-values"))
    entries += fit.estimate.statistics()
    if fit.digits is not None:
        entries.append(("Correct digits", f"{fit.digits} in every estimate" if fit.digits else "none guaranteed"))
    return [(name, printable(value)) for name, value in entries]


def _defined(value: float, text: str) -> str:
    return "undefined (see the notes)" if math.isnan(value) else text


def prediction_table(fit: Result, points: Sequence[Point]) -> Table:
    share, digits = percent(fit.level), _digits_needed(fit)
    rows = []
    for point in points:
        rows.append([point.label, *(number(value, digits) for value in (point.estimate, point.low, point.high))])
        names, values = list(point.back), list(point.back.values())
        for k in range(0, len(names), 3):  # the median and its interval, then any mean
            column, _, statistic = names[k].rpartition("_")
            rows.append([f"  as the {statistic} of {column}", *[*(number(v, digits) for v in values[k:]), "", ""][:3]])
    return Table(["prediction at", fit.estimate.design.response, f"{share} low", f"{share} high"], rows)


def other_notes(fit: Result, points: Sequence[Point]) -> list[str]:
    return [note for note in all_notes(fit, points) if note not in fit.cautions]


def summary_text(
    fit: Result,
    points: Sequence[Point],
    diagnosis: Diagnosis | None,
    more: Sequence[str] = (),
    more_notes: Sequence[str] = (),
) -> str:
    sections = [
        bullets("Caution", fit.cautions),
        _wrapped_equation(fit),
        shown_coefficients(fit).text(),
        "\n".join(f"{name:<16} {value}" for name, value in statistics(fit)),
        prediction_table(fit, points).text() if points else "",
        *more,
        diagnosis.text() if diagnosis else "",
        bullets("Notes", [*other_notes(fit, points), *more_notes]),
    ]
    return "\n\n".join(filter(None, sections))


def summary_html(fit: Result) -> str:
    lines = [f"{name}: {value}" for name, value in statistics(fit)] + other_notes(fit, ())
    cautions = "".join(f"<p><strong>{html.escape(caution)}</strong></p>" for caution in fit.cautions)
    return (
        f'<div class="{NO_MATHS}">{cautions}<p><code>{html.escape(equation(fit))}</code></p>'
        f"{shown_coefficients(fit).html()}<p>{'<br>'.join(map(html.escape, lines))}</p></div>"
    )
