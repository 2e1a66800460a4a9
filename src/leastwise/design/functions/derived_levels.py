"""Categories that are worked out: seasons, intervals, cohorts' periods, and C() of an expression."""

from itertools import pairwise

import numpy as np

from leastwise.data.columns import Labels
from leastwise.data.levels import level_of
from leastwise.design.formula.expressions import Call, Expression, Knots, adoption_in, is_condition, settings_of
from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.design.functions import seasons
from leastwise.design.functions.cohorts import Cohorts
from leastwise.design.functions.evaluation import Evaluator
from leastwise.support.arrays import Floats


def derived_labels(expression: Expression, rows: Evaluator) -> Labels:
    if call := adoption_in(expression):
        return Cohorts.from_settings(settings_of(call, rows.learned)).labels(call, rows)
    match expression:
        case Call("cut", inside, knots) if knots:
            return _intervals(rows.value(inside).parts[0], settings_of(expression, rows.learned), knots)
    values = rows.value(expression).parts[0]
    if isinstance(expression, Call) and (names := seasons.NAMES.get(expression.function)):
        return Labels(np.nan_to_num(values).astype(int) - 1, names, names)
    distinct = np.unique(values[np.isfinite(values)])
    levels = map(level_of, (distinct != 0 if is_condition(expression) else distinct).tolist())
    return Labels(np.where(np.isfinite(values), np.searchsorted(distinct, values), -1), tuple(levels))


def _intervals(values: Floats, breaks: tuple[float, ...], knots: Knots) -> Labels:
    """A value outside them all is missing."""
    names = interval_names(breaks, knots)
    codes = np.searchsorted(breaks, values, "left" if knots.closed_right else "right") - 1
    if knots.closed_ends:
        codes[values == breaks[0]], codes[values == breaks[-1]] = 0, len(names) - 1
    return Labels(np.where(codes < len(names), codes, -1), names, names)


def interval_names(breaks: tuple[float, ...], knots: Knots) -> tuple[str, ...]:
    """As in R, with more digits where fewer would not tell the breaks apart."""
    spellings = ([f"{end:.{k}g}".replace("inf", "Inf") for end in breaks] for k in range(15 if knots.given else 3, 18))
    ends = next((each for each in spellings if len(set(each)) == len(breaks)), list(map(repr, breaks)))
    opening, closing = "(]" if knots.closed_right else "[)"
    names = [f"{opening}{low},{high}{closing}" for low, high in pairwise(ends)]
    if knots.closed_ends:
        names[0], names[-1] = f"[{names[0][1:]}", f"{names[-1][:-1]}]"
    return tuple(names)


def with_missing_level(labels: Labels) -> Labels:
    levels = tuple(dict.fromkeys([*labels.levels, MISSING_LEVEL]))
    return Labels(np.where(labels.codes < 0, levels.index(MISSING_LEVEL), labels.codes), levels, labels.declared)
