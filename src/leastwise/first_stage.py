"""The first stages of a fit with instruments, each as a fit of its own."""

import re
from dataclasses import replace
from typing import Any, Unpack

from leastwise.data.options import ReadOptions
from leastwise.design.block import Key
from leastwise.design.design import Design
from leastwise.design.formula.expressions import Call, Text, spelt
from leastwise.design.formula.parser import parse
from leastwise.design.formula.syntax import Factor
from leastwise.design.formula.terms import Formula, expand
from leastwise.design.formula.tokens import tokenize
from leastwise.errors import LeastwiseError
from leastwise.estimators.least_squares import LeastSquares
from leastwise.pipeline import pose, solve
from leastwise.result import Fit
from leastwise.support.wording import counted, in_formula, quoted


def first_stages(fit: Fit, data: Any, **options: Unpack[ReadOptions]) -> list[Fit]:
    """For each instrumented column, its regression on the instruments and the other regressors, ready for `table`.

    `data` is what the fit was made from. They have its rows, weights, effects and errors.
    """
    from leastwise.data.source import source
    from leastwise.design.tables import TableReader

    if not (isinstance(fit, Fit) and fit.estimate.design.formula.instrumented):
        raise LeastwiseError("Only a single fit with instruments has first stages. Write y ~ x | d ~ z.")
    design, formula = fit.estimate.design, fit.estimate.design.formula
    first = len(formula.terms) - formula.instrumented
    responses = [_column_text(design, key) for key in design.layout[1:-1] if key.term >= first]
    # Responses share their rows, so these leave out the rows that the fit left out.
    others = list(map(_factor_text, (formula.response, *formula.offsets)))
    left = _with_backticks(", ".join(dict.fromkeys([*responses, *others])), formula)
    syntax = parse(f"cbind({left}) ~ {_right_side(formula)}", design.spec.knows_pi)
    spec = replace(design.spec, formula=expand(syntax, formula.dot), folds=None, smearing=False)
    if spec.filling:
        spec = replace(spec, formula=spec.filling.with_markers(spec.formula))
    opened = source(data, reread=True, **options)
    problems = pose(TableReader(spec, opened.options).rows(opened), LeastSquares())
    stages = [solve(problem, LeastSquares()) for problem in problems[: len(responses)]]
    if stages[0].n != fit.n:
        raise LeastwiseError(
            f"The fit used {counted(fit.n, 'row')}, but this data has {stages[0].n:,}. "
            "Give the data that it was fitted to."
        )
    return stages


def _right_side(formula: Formula) -> str:
    """The regressors less any offsets, then the instruments and the effects, as they were written."""
    depth, marks = 0, []
    for token in tokenize(formula.text):
        depth += token.is_symbol("(") - token.is_symbol(")")
        if not depth and token.is_symbol("~", "|"):
            marks.append(token.place)
    ends = [*marks[1:], len(formula.text)]
    regressors, *effects, _, instruments = (formula.text[a + 1 : b].strip() for a, b in zip(marks, ends, strict=True))
    offsets = "".join(f" - {_with_backticks(offset.label, formula)}" for offset in formula.offsets)
    if "-" in instruments:  # which must take nothing from the regressors
        instruments = f"({instruments})"
    return " | ".join([f"{regressors}{offsets} + {instruments}".removeprefix("1 + "), *effects])


def _with_backticks(text: str, formula: Formula) -> str:
    """Labels have lost those that the formula had."""
    names = {token.text for token in tokenize(formula.text) if token.kind == "backticks"}
    if not names:
        return text
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    name_or_string = rf"""(?<![\w.])({choices})(?![\w.(])|"[^"]*"|'[^']*'"""
    return re.sub(name_or_string, lambda match: in_formula(match[1]) if match[1] else match[0], text)


def _factor_text(factor: Factor) -> str:
    is_bracketed = isinstance(factor.expression, Call) and not factor.expression.function
    return "I" * is_bracketed + spelt(factor.expression)


def _column_text(design: Design, key: Key) -> str:
    """One column of the design, as a response."""
    term, levels, part, texts = design.formula.terms[key.term], list(key.levels), key.part, []
    for factor in reversed(term):
        if design.levels_of(factor):
            texts.append(_indicator(design, factor, levels.pop()))
        elif factor.degree:
            part, power = divmod(part, factor.width)
            texts.append(f"I({spelt(factor.expression)})^{power + 1}")
        elif factor.width == 1:
            texts.append(_factor_text(factor))
        else:
            raise LeastwiseError(
                f"The columns of {quoted(factor.label)} cannot be responses. To see their first stages, add them to "
                "the data and instrument them by name."
            )
    is_plain = len(term) == 1 and not (key.levels or term[0].degree)
    return texts[0] if is_plain else f"I({' * '.join(reversed(texts))})"


def _indicator(design: Design, factor: Factor, level: str) -> str:
    name, kind = spelt(factor.expression), design.variables[factor.column or ""].kind
    if kind == "boolean":
        return f"({name} == {int(level.lower() == 'true')})"
    return f"({name} == {level if kind == 'number' else spelt(Text(level))})"
