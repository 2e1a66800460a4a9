"""Refuses a formula that takes to be exogenous what is made from an instrumented column.

An earlier value, such as lag(d), is a column of its own: it is usually meant as predetermined.
"""

from collections.abc import Callable, Iterable, Sequence

from leastwise.design.formula.expressions import Name, lags_in, names_in
from leastwise.design.formula.syntax import Factor, Typed
from leastwise.design.formula.terms import Formula, Term, label_of
from leastwise.errors import LeastwiseError
from leastwise.support.wording import in_formula, listed, printable, quoted


def check_exogeneity(formula: Formula, typed: Typed, has_powers: Callable[[str], bool]) -> None:
    """`has_powers` tells whether a column holds numbers whose square would be a further instrument."""
    if not formula.instrumented:
        return
    regressors, instrumented = formula.terms[: -formula.instrumented], formula.terms[-formula.instrumented :]
    # Of d:b with the instrument z:b, it is d that is endogenous. Where nothing tells, it is the two together.
    exogenous = _columns(factor for term in formula.instruments for factor in term)
    endogenous = [_columns(term) - exogenous or _columns(term) for term in instrumented]

    def used_by(columns: set[str]) -> set[str]:
        return {name for each in endogenous if each <= columns for name in each}

    def uses(role: str, label: str, columns: set[str]) -> str:
        names = listed([quoted(name) for name in sorted(used_by(columns))])
        return f"The {role} {quoted(label)} uses the instrumented {names}, so it cannot be taken as exogenous."

    for term in formula.instruments:
        if used_by(_columns(term)):
            raise LeastwiseError(f"{uses('instrument', label_of(term), _columns(term))} Remove it.")
    derived = {factor.label: factor for factor in formula.derived_effects}
    for effect, slopes in zip(formula.absorbed, formula.slopes, strict=True):
        columns = _columns(derived.get(name) or Factor(name, Name(name)) for name in effect) | set(slopes)
        if used_by(columns):
            label = "^".join(effect)
            if slopes:
                label += f"[{', '.join(slopes)}]"
            raise LeastwiseError(f"{uses('absorbed effect', label, columns)} Remove it from the effects.")
    if misplaced := {term: names for term in regressors if (names := used_by(_columns(term)))}:
        first = next(iter(misplaced))
        raise LeastwiseError(
            f"{uses('regressor', label_of(first), _columns(first))} {_remedy(formula, misplaced, typed, has_powers)}"
        )


def _columns(factors: Iterable[Factor]) -> set[str]:
    return {name for factor in factors for name in names_in(factor.expression)}


def _remedy(formula: Formula, misplaced: dict[Term, set[str]], typed: Typed, has_powers: Callable[[str], bool]) -> str:
    """Moves each term, and gives it the like of its instruments: z:b for d:b, and powers of z for a function of d."""
    given, spell = formula.terms[-formula.instrumented :], _Spelling(typed)
    instruments, power, is_short = list(map(spell.term, formula.instruments)), 1, False
    plain = (term[0] for term in formula.instruments if len(term) == 1 and not term[0].categorical)
    base = next((spell.factor(each) for each in plain if each.is_stored and has_powers(each.label)), None)
    for term, names in misplaced.items():
        inner = tuple(factor for factor in term if _columns([factor]) & names)
        rest = tuple(factor for factor in term if factor not in inner)
        if inner in given:
            instruments += [spell.term((*each, *rest)) for each in formula.instruments]
        elif base:
            for _ in range(max(factor.width - bool(factor.degree) for factor in inner) or 1):
                power += 1
                instruments.append(":".join([f"I({base}^{power})", *map(spell.factor, rest)]))
        else:
            is_short = True
    in_polynomials = {term[0].expression for term in misplaced if len(term) == 1 and term[0].degree}
    kept = [term for term in given if len(term) > 1 or term[0].expression not in in_polynomials]
    regressors = [spell.term(term) for term in formula.terms[: -len(given)] if term not in misplaced]
    regressors += map(spell.factor, formula.offsets)
    if not (formula.intercept or formula.absorbed):
        regressors.insert(0, "0")
    text = (
        f"{typed.response} ~ {_sum(regressors) or 1} {typed.effects}".rstrip()
        + f" | {_sum(map(spell.term, [*kept, *misplaced]))} ~ {_sum(instruments)}"
    )
    proviso = ", adding instruments until there are as many as instrumented columns" if is_short else ""
    return f"Write it among the instrumented terms only{proviso}:\n    {printable(text)}"


def _sum(terms: Iterable[str]) -> str:
    return " + ".join(dict.fromkeys(terms))


class _Spelling:
    """Terms as they must be typed."""

    def __init__(self, typed: Typed) -> None:
        self.typed = typed.factors

    def term(self, term: Sequence[Factor]) -> str:
        return ":".join(map(self.factor, dict.fromkeys(term)))

    def factor(self, factor: Factor) -> str:
        if factor in self.typed:
            return self.typed[factor]
        text, lags = factor.label, lags_in(factor.expression)  # it comes from '.' or from a range of lags
        for column in {lags[name].column if name in lags else name for name in names_in(factor.expression)}:
            text = text.replace(column, in_formula(column))
        return text
