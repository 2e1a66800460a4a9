"""The column of a design that a forecast continues, and its next values."""

import numpy as np

from leastwise.design.design import Design, Variable
from leastwise.design.formula.expressions import Lag, lags_in
from leastwise.design.formula.terms import Formula
from leastwise.design.profile import time_of
from leastwise.support.arrays import Floats


def time_column(design: Design) -> str | None:
    return time_of(design.spec, {name: variable.kind for name, variable in design.variables.items()})


def time_variable(design: Design) -> Variable | None:
    return (design.others | design.variables).get(time_column(design) or "")


def predictors_lags(formula: Formula) -> dict[str, Lag]:
    factors = formula.factors_and_offsets
    return {name: lag for factor in factors for name, lag in lags_in(factor.expression).items()}


def next_times(variable: Variable, count: int, last: float | None = None) -> Floats:
    """After `last`, which by default is the last that was fitted."""
    assert variable.step
    assert variable.high is not None
    start = np.array([variable.high if last is None else last])
    if variable.kind != "datetime" or not variable.step.keeps_clock:
        return variable.step.after(start[0], variable.kind, count)
    clocks = variable.step.after((start + variable.offsets(start))[0], variable.kind, count)
    return clocks - variable.offsets(clocks - variable.offsets(clocks))
