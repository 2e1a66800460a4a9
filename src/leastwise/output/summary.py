"""The parts of a fit's summary, and the summary as text. The report arranges the same parts."""

import html
import math
import textwrap
from collections.abc import Sequence

from leastwise.inference.diagnostics import Diagnosis
from leastwise.model.model import Model
from leastwise.output.record import all_notes, term_columns
from leastwise.output.tables import NO_MATHS, Table
from leastwise.prediction.points import Point
from leastwise.support.wording import counted, printable

_EQUATION_TERMS = 12
_TABLE_ROWS = 1000
_LINE = 100


def number(value: float, digits: int = 6) -> str:
    if math.isnan(value):
        return "NaN"
    # Whole numbers are easier to read in full than as 1.2e+06.
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def p_value(value: float) -> str:
    return "<1e-300" if value < 1e-300 else number(value, 3)


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def _digits_needed(model: Model) -> int:
    """Terms that cancel, as for a timestamp or a cubic in the year, need more digits for the equation to be usable."""
    if model.system is None or not model.estimate.squares.total:
        return 6
    effects = abs(model.system.fitted.values[0]) @ model.system.moments.norms
    return min(max(6, 3 + math.ceil(math.log10(effects / math.sqrt(model.estimate.squares.total)))), 15)


def equation(model: Model) -> str:
    terms = [
        (value, name) for value, name in zip(model.coef.tolist(), model.names, strict=True) if not math.isnan(value)
    ]
    digits, pieces = _digits_needed(model), []
    for k, (value, name) in enumerate(terms[:_EQUATION_TERMS]):
        sign = ("- " if value < 0 else "+ ") if k else "-" * (value < 0)
        pieces.append(f"{sign}{number(abs(value), digits)}{'' if model.design.intercept and not k else f' × {name}'}")
    more = f" + {len(terms) - _EQUATION_TERMS:,} more terms" if len(terms) > _EQUATION_TERMS else ""
    return printable(f"{model.design.response} = {' '.join(pieces) or '0'}{more}")


def coefficient_table(model: Model, level: float | None = None, most: int | None = None) -> Table:
    digits, share = _digits_needed(model), percent(model.level if level is None else level)
    rows = [
        [
            name,
            number(estimate, digits),
            number(stderr),
            number(t, 4),
            p_value(p),
            number(low, digits),
            number(high, digits),
        ]
        for name, estimate, stderr, t, p, low, high in zip(
            *(c[:most] for c in term_columns(model, level).values()), strict=True
        )
    ]
    if len(model.coef) > len(rows):
        rows.append([f"and {len(model.coef) - len(rows):,} more", *[""] * 6])
    return Table(["term", "estimate", "std. error", "t", "p", f"{share} low", f"{share} high"], rows)


def shown_coefficients(model: Model) -> Table:
    return coefficient_table(model, most=_TABLE_ROWS)


def statistics(model: Model) -> list[tuple[str, str]]:
    centring = "" if model.estimate.squares.centred else " (uncentred)"
    f_test = f"{number(model.f)} on {model.df_model:,} and {model.df_tests:,} df, p = {p_value(model.f_p)}"
    entries = [
        ("Rows", f"{model.n:,}" + (f" ({model.n_skipped:,} skipped)" if model.n_skipped else "")),
        ("Residual σ", f"{number(model.sigma)} on {model.df_resid:,} df (maximum likelihood {number(model.sigma_ml)})"),
        (f"R²{centring}", f"{number(model.r2)} (adjusted {number(model.adj_r2)})"),
        ("F", "NaN" if math.isnan(model.f) else f_test.replace("= <", "< ")),
        ("Log-likelihood", f"{number(model.loglik)} (AIC {number(model.aic)}, BIC {number(model.bic)})"),
    ]
    if model.design.weights:
        entries.append(("Weights", model.design.weights))
    if model.robust:
        entries.append(("Standard errors", model.robust.description))
    if descent := model.descent:
        ending = "converged" if descent.converged else "not converged"
        entries.append(
            (
                "Descent",
                f"{descent.method}, {ending} after {counted(descent.steps, 'step')}, loss {number(descent.loss)}",
            )
        )
    entries.append(("Correct digits", f"{model.digits} in every estimate" if model.digits else "none guaranteed"))
    return [(name, printable(value)) for name, value in entries]


def prediction_table(model: Model, points: Sequence[Point]) -> Table:
    share, digits = percent(model.level), _digits_needed(model)
    rows = [
        [point.label, *(number(value, digits) for value in (point.estimate, point.low, point.high))] for point in points
    ]
    return Table(["prediction at", model.design.response, f"{share} low", f"{share} high"], rows)


def diagnostic_tables(diagnosis: Diagnosis) -> list[Table]:
    d = diagnosis
    tests = [
        ["Durbin–Watson", number(d.durbin_watson, 4), ""],
        ["Breusch–Pagan", number(d.breusch_pagan, 4), p_value(d.breusch_pagan_p)],
        ["Jarque–Bera", number(d.jarque_bera, 4), p_value(d.jarque_bera_p)],
        ["RESET", number(d.reset, 4), p_value(d.reset_p)],
        ["Largest leverage", number(d.max_leverage, 4), ""],
        ["Leave-one-out RMSE", number(d.loo_rmse), ""],
    ]
    anova = [
        [row.term, str(row.df), number(row.sum_sq), number(row.f, 4), p_value(row.p)] for row in d.anova[:_TABLE_ROWS]
    ]
    inflation = [[name, number(value, 4)] for name, value in d.vif.items()][:_TABLE_ROWS]
    several_sources = len({row.source for row in d.influential}) > 1
    influential = [
        [
            row.place if several_sources else row.short_place,
            number(row.cooks, 3),
            number(row.leverage, 3),
            number(row.residual),
        ]
        for row in d.influential
    ]
    tables = [
        Table(["diagnostic", "value", "p"], tests),
        Table(["ANOVA (type II)", "df", "sum of squares", "F", "p"], anova),
        Table(["column", "variance inflation"], inflation if len(inflation) > 1 else []),
        Table(["most influential", "Cook's distance", "leverage", "residual"], influential),
    ]
    return [table for table in tables if table.rows]


def findings(diagnosis: Diagnosis) -> list[str]:
    if math.isnan(diagnosis.durbin_watson) and not diagnosis.findings:
        return ["There are no residuals to judge the model's assumptions by."]
    return [finding.sentence for finding in diagnosis.findings] or [
        "Nothing in the residuals contradicts the model's assumptions."
    ]


def _bullets(title: str, sentences: Sequence[str]) -> str:
    wrapped = (
        textwrap.fill(
            sentence, _LINE, initial_indent="- ", subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
        for sentence in sentences
    )
    return "\n".join([title, *wrapped]) if sentences else ""


def diagnosis_text(diagnosis: Diagnosis) -> str:
    return "\n\n".join(
        [*(table.text() for table in diagnostic_tables(diagnosis)), _bullets("Findings", findings(diagnosis))]
    )


def summary_text(model: Model, points: Sequence[Point], diagnosis: Diagnosis | None) -> str:
    sections = [
        equation(model),
        shown_coefficients(model).text(),
        "\n".join(f"{name:<17}{value}" for name, value in statistics(model)),
        prediction_table(model, points).text() if points else "",
        diagnosis_text(diagnosis) if diagnosis else "",
        _bullets("Notes", all_notes(model, points)),
    ]
    return "\n\n".join(filter(None, sections))


def summary_html(model: Model) -> str:
    lines = [f"{name}: {value}" for name, value in statistics(model)] + model.notes
    return (
        f'<div class="{NO_MATHS}"><p><code>{html.escape(equation(model))}</code></p>'
        f"{shown_coefficients(model).html()}<p>{'<br>'.join(map(html.escape, lines))}</p></div>"
    )
