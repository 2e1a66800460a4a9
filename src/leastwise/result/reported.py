"""The attributes that only some fits have. Each is a key that a section adds to the JSON."""

from typing import Any, Generic, Self, TypeVar, overload

from leastwise.inference.bootstrap import coefficient_p_values
from leastwise.inference.result import Result
from leastwise.support.arrays import Floats

Value = TypeVar("Value")


class Key(Generic[Value]):
    def __init__(self, meaning: str) -> None:
        self.__doc__ = meaning

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, fit: None, owner: type) -> Self: ...
    @overload
    def __get__(self, fit: Result, owner: type) -> Value: ...
    def __get__(self, fit: Result | None, owner: type) -> Self | Value:
        if fit is None:
            return self
        if self.name not in (record := fit.estimate.record()):
            raise AttributeError(f"This fit has no {self.name}. {self.__doc__}")
        return record[self.name]


class Reported(Result):
    absorbed = Key[list[dict[str, Any]]]("With absorbed effects, each one's name and number of levels.")
    n_singletons = Key[int]("With absorbed effects, the rows left out for being alone in a level.")
    r2_within = Key[float]("With absorbed effects, the share of what they leave that the slopes explain.")

    first_stage = Key[list[dict[str, Any]]]("With instruments, their strength for each instrumented column.")
    wu_hausman = Key[float]("With instruments, F for the hypothesis that they are not needed.")
    wu_hausman_p = Key[float]("With instruments, the p-value of `wu_hausman`.")
    sargan = Key[float]("With instruments, χ² for the hypothesis that they agree with each other.")
    sargan_p = Key[float]("With instruments, the p-value of `sargan`.")
    endogeneity = Key[float]("With instruments and robust errors, F for the hypothesis that they are not needed.")
    endogeneity_p = Key[float]("With instruments and robust errors, the p-value of `endogeneity`.")
    hansen = Key[float]("With instruments and robust errors, Hansen's J for the hypothesis that they agree.")
    hansen_p = Key[float]("With instruments and robust errors, the p-value of `hansen`.")
    anderson_rubin = Key[dict[str, Any]]("With one instrumented column, `low` and `high` even for weak instruments.")

    events = Key[list[dict[str, Any]]]("With sunab(), the effect in each `period` since the start, and its test.")
    att = Key[dict[str, Any]]("With sunab(), the mean effect over the treated rows, and its test.")
    pretrend = Key[dict[str, Any]]("With sunab(), the F test that every effect before the start is zero.")
    noise = Key[dict[str, Any]]("With serial noise, its `kind`, and for ar1 its `rho`.")

    penalty = Key[dict[str, Any]]("With a penalty, its `alpha`, `l1_ratio` and `rule`, and the `nonzero` slopes.")
    cv = Key[dict[str, Any]]("With cross-validation, the held-out `rmse` and the number of `folds`.")

    quantile = Key[float]("For a quantile fit, the quantile.")
    unique = Key[bool]("For a quantile fit, whether no other estimates have the same loss.")
    scale = Key[float]("For Huber's fit, the scale of the residuals.")
    n_downweighted = Key[int]("For Huber's fit, how many rows it weighs down.")
    downweighted = Key[list[dict[str, Any]]]("For Huber's fit, the rows that it weighs down most.")

    @property
    def p_bootstrap(self) -> Floats:
        """With `bootstrap=`, each coefficient's p-value by the wild cluster bootstrap."""
        if (p := coefficient_p_values(self.estimate)) is None:
            raise AttributeError("This fit has no p_bootstrap. Fit it with cluster= and bootstrap=.")
        return p
