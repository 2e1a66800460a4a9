"""Categories that are worked out: seasons, intervals, and C() of an expression."""

import numpy as np

from leastwise.data.columns import Labels
from leastwise.data.levels import level_of
from leastwise.design import seasons
from leastwise.design.evaluation import Evaluator
from leastwise.design.formula.expressions import Call, Expression, Knots, is_condition
from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.support.arrays import Floats


def derived_labels(expression: Expression, rows: Evaluator) -> Labels:
    match expression:
        case Call("cut", inside, knots) if knots:
            return _intervals(rows.value(inside).parts[0], np.array(rows.learned_for(expression)), knots)
    values = rows.value(expression).parts[0]
    if isinstance(expression, Call) and (names := seasons.NAMES.get(expression.function)):
        return Labels(np.nan_to_num(values).astype(int) - 1, names, names)
    distinct = np.unique(values[np.isfinite(values)])
    levels = map(level_of, (distinct != 0 if is_condition(expression) else distinct).tolist())
    return Labels(np.where(np.isfinite(values), np.searchsorted(distinct, values), -1), tuple(levels))


def _intervals(values: Floats, breaks: Floats, knots: Knots) -> Labels:
    """Named as R names them. A value outside them all is missing."""
    codes = np.searchsorted(breaks, values, "left" if knots.closed_right else "right") - 1
    digits = next(
        k for k in range(3 if knots.given is None else 15, 18) if len({f"{b:.{k}g}" for b in breaks}) == len(breaks)
    )
    ends = [f"{end:.{digits}g}".replace("inf", "Inf") for end in breaks]
    brackets = [["(", "]"] if knots.closed_right else ["[", ")"] for _ in ends[1:]]
    if knots.closed_ends:
        outer = 0 if knots.closed_right else -1
        codes[values == breaks[outer]], brackets[outer] = outer % len(brackets), ["[", "]"]
    names = tuple(f"{opening}{ends[k]},{ends[k + 1]}{closing}" for k, (opening, closing) in enumerate(brackets))
    return Labels(np.where(codes < len(names), codes, -1), names, names)


def with_missing_level(labels: Labels) -> Labels:
    levels = tuple(dict.fromkeys([*labels.levels, MISSING_LEVEL]))
    return Labels(np.where(labels.codes < 0, levels.index(MISSING_LEVEL), labels.codes), levels, labels.declared)
