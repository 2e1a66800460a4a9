"""Which columns `fill` may fill."""

from collections.abc import Iterable

from leastwise.design.formula.expressions import Choice, adoption_in, lags_in, names_in, walk
from leastwise.design.formula.syntax import Factor
from leastwise.design.functions.gaps import coverable
from leastwise.design.spec import Spec


def fillable(spec: Spec) -> list[str]:
    """The regressors' columns that serve no other purpose. A gap in a lag or a start of treatment has a meaning."""
    formula = spec.formula
    end = len(formula.terms) - formula.instrumented
    exogenous = _columns(factor for term in formula.terms[:end] for factor in term)
    of_instruments = _columns(factor for term in (*formula.terms[end:], *formula.instruments) for factor in term)
    adoptions = (factor for factor in formula.factors if adoption_in(factor.expression))
    barred = {
        *_filled_by_hand(formula.factors),
        *_columns([*formula.responses, *formula.offsets, *adoptions]),
        *(name for name in of_instruments if name not in exogenous),
        *(name for factor in formula.factors for name in lags_in(factor.expression)),
        *(names_in(spec.weighting) if spec.weighting else ()),
        *(spec.time, *spec.groupings, *spec.grouping_inputs, *formula.slope_columns),
    }
    return [name for name in formula.predictors if name not in barred]


def _filled_by_hand(factors: Iterable[Factor]) -> frozenset[str]:
    """The columns in coalesce() and the like, which must see the gaps, unless another term needs them filled."""
    expressions = [factor.expression for factor in factors]
    parts = (part for expression in expressions for part in walk(expression))
    fillers = (part for part in parts if isinstance(part, Choice) and part.function != "ifelse")
    return coverable(expressions).intersection(name for filler in fillers for name in names_in(filler))


def _columns(factors: Iterable[Factor]) -> dict[str, None]:
    return dict.fromkeys(name for factor in factors for name in names_in(factor.expression))
