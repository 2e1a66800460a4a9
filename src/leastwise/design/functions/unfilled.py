"""Lets is.na() see the gaps after they are filled."""

from dataclasses import replace
from typing import cast

from leastwise.data.columns import Numbers
from leastwise.design.formula.expressions import Call, Expression
from leastwise.design.functions.evaluation import Evaluator
from leastwise.support.arrays import Integers
from leastwise.support.frozen import frozen


@frozen(kw_only=True)
class FilledEvaluator(Evaluator):
    unfilled: Evaluator | None = None  # the same rows, as they were read

    def take(self, rows: Integers | slice) -> Evaluator:
        taken = cast(FilledEvaluator, super().take(rows))
        return replace(taken, unfilled=self.unfilled and self.unfilled.take(rows))

    def _value(self, expression: Expression) -> Numbers:
        if self.unfilled and isinstance(expression, Call) and expression.function == "is.na":
            return self.unfilled.value(expression)
        return super()._value(expression)
