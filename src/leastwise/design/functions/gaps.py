"""Which gaps reach a model's values, past the functions that cover them, such as is.na() and coalesce()."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from leastwise.design.formula import expressions as tree
from leastwise.design.formula.expressions import Call, Chain, Choice, Expression, Name, covers_gaps, names_in
from leastwise.design.functions.evaluation import Evaluator
from leastwise.support.arrays import Mask


def coverable(expressions: Sequence[Expression]) -> frozenset[str]:
    """The columns that are used only in expressions that may cover their gaps."""
    covered, exposed = set[str](), set[str]()
    for expression in expressions:
        (covered if covers_gaps(expression) else exposed).update(names_in(expression))
    return frozenset(covered - exposed)


def uncovered(rows: Evaluator, expressions: Sequence[Expression], names: Collection[str]) -> dict[str, Mask]:
    """For each of these columns, the rows in which its gap leaves an expression with no value."""
    found = {name: np.zeros(len(rows.places), bool) for name in names}
    for expression in expressions:
        if not found.keys().isdisjoint(names_in(expression)):
            for name, reaches in _reaching(rows, expression, np.ones(len(rows.places), bool)):
                if name.name in found:
                    found[name.name] |= reaches & rows.gaps(name)
    return found


def _reaching(rows: Evaluator, expression: Expression, matters: Mask) -> Iterator[tuple[Name, Mask]]:
    """Each use of a column, with those of the rows that matter in which a gap there would come through."""
    match expression:
        case Name():
            yield expression, matters
            return
        case Call("is.na"):
            return
        case Choice(_, (yes, no), condition) if condition is not None:
            truth = np.abs(rows.value(condition).parts[0])
            yield from _reaching(rows, condition, matters & np.isnan(truth))
            yield from _reaching(rows, yes, matters & (truth > 0))
            yield from _reaching(rows, no, matters & (truth == 0))
            return
        case Choice() | Chain(_, (("and" | "or", _), *_)):
            matters = matters & rows.gaps(expression)
    for operand in tree.operands(expression):
        yield from _reaching(rows, operand, matters)
