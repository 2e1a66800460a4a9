"""The statistics of a fit, each a line or two over the estimate and the orthonormal basis. What is undefined is NaN."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.design import Design
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Descent, Estimate
from leastwise.moments.system import System
from leastwise.support.arrays import Floats
from leastwise.support.distributions import f_tail, t_critical, t_tails
from leastwise.support.wording import counted

_SINGULAR = 1e-12


@dataclass(frozen=True)
class Robust:
    kind: str
    df: int
    meat: Floats  # covariance of the coordinates along the orthonormal basis, in the squares' units
    cluster: str | None = None
    lags: int | None = None

    @property
    def description(self) -> str:
        if self.cluster is not None:
            return f"clustered by {self.cluster} ({self.df + 1:,} clusters)"
        return self.kind.upper() if self.lags is None else f"Newey–West, {counted(self.lags, 'lag')}"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    design: Design
    estimate: Estimate
    system: System | None  # None after stochastic descent, which forms no moments
    n: int
    n_skipped: int
    log_weights: float
    robust: Robust | None
    level: float
    remarks: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return list(self.design.names)

    @property
    def notes(self) -> list[str]:
        return list(self.remarks)

    @property
    def formula(self) -> str:
        if self.design.formula:
            return self.design.formula.text
        shown = list(self.design.variables)
        shown[4:-1] = ["…"] if len(shown) > 6 else shown[4:-1]
        return f"{self.design.response} ~ {' + '.join(shown) or '1'}{'' if self.design.intercept else ' - 1'}"

    @cached_property
    def coef(self) -> Floats:
        return _frozen(self.estimate.coefficients[0])

    @property
    def digits(self) -> int:
        return self.estimate.digits

    @property
    def descent(self) -> Descent | None:
        return self.estimate.descent

    @property
    def converged(self) -> bool:
        return self.descent is None or self.descent.converged

    @property
    def errors(self) -> str:
        return self.robust.kind if self.robust else "classical"

    @property
    def has_inference(self) -> bool:
        return self.system is not None and self.converged

    def solved_system(self, purpose: str) -> System:
        if self.system is None:
            raise LeastwiseError(
                f"{purpose} needs the moments, which stochastic descent does not form. Use the exact method."
            )
        if not self.converged:
            raise LeastwiseError(f"{purpose} needs the optimum, which this descent did not reach. Allow it more steps.")
        return self.system

    @cached_property
    def rank(self) -> int:
        return len(self.system.basis.kept) if self.system else int(np.count_nonzero(~np.isnan(self.coef)))

    @property
    def df_resid(self) -> int:
        return max(self.n - self.rank, 0)

    @property
    def df_model(self) -> int:
        return self.rank - self.estimate.squares.centred

    @property
    def df_tests(self) -> int:
        """Of the t and F distributions: fewer than `df_resid` with clustered errors."""
        return self.robust.df if self.robust else self.df_resid

    @property
    def scaled_variance(self) -> float:
        return self.estimate.squares.residual / self.df_resid if self.df_resid else math.nan

    @property
    def is_testable(self) -> bool:
        """With no noise to measure an effect against, a test has no answer."""
        return self.has_inference and self.df_resid > 0 and not self.estimate.squares.perfect

    def unscaled(self, value: float, times: int = 1) -> float:
        with np.errstate(over="ignore"):
            return float(np.ldexp(value, times * self.estimate.squares.power))

    @property
    def sigma(self) -> float:
        return self.unscaled(math.sqrt(self.scaled_variance))

    @property
    def sigma_ml(self) -> float:
        return self.unscaled(math.sqrt(self.estimate.squares.residual / self.n))

    @property
    def rss(self) -> float:
        return self.unscaled(self.estimate.squares.residual, 2)

    @property
    def r2(self) -> float:
        squares = self.estimate.squares
        return squares.explained / squares.total if squares.total else math.nan

    @property
    def adj_r2(self) -> float:
        return self.r2 - self.df_model * self.scaled_variance / (self.estimate.squares.total or math.nan)

    @cached_property
    def f(self) -> float:
        if not (self.system and self.is_testable and self.df_model and self.estimate.squares.total):
            return math.nan
        if not self.robust:
            return self.estimate.squares.explained / self.df_model / self.scaled_variance
        combinations = np.array([np.eye(len(self.system.deviation))[0], self.system.deviation])
        constant, response = (
            Fixed.of(combinations, 200).inner(self.system.moments.gram).inner(self.system.orthonormal).floats()
        )
        tested = np.linalg.qr(constant[:, None], "complete")[0].T[self.estimate.squares.centred :]
        return self.wald(tested, tested @ response)

    def wald(self, directions: Floats, values: Floats) -> float:
        """F for the hypothesis that orthonormal combinations of the coordinates, found to be `values`, are zero."""
        if not self.is_testable or not len(values):
            return math.nan
        if not self.robust:
            return float(values @ values) / len(values) / self.scaled_variance
        variances, axes = np.linalg.eigh(directions @ self.robust.meat @ directions.T)
        if variances[0] <= _SINGULAR * variances[-1] or variances[0] <= _SINGULAR**2 * self.scaled_variance:
            return math.nan
        return float(((values @ axes) ** 2 / variances).mean())

    @property
    def f_p(self) -> float:
        return f_tail(self.f, self.df_model, self.df_tests)

    @property
    def loglik(self) -> float:
        squares = self.estimate.squares
        if squares.perfect or not squares.residual or not self.df_resid:
            return math.nan
        log_variance = math.log(squares.residual / self.n) + squares.power * math.log(4)
        return (self.log_weights - self.n * (math.log(2 * math.pi) + 1 + log_variance)) / 2

    @property
    def aic(self) -> float:
        return 2 * (self.rank + 1) - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.n) * (self.rank + 1) - 2 * self.loglik

    def variances(self, coordinates: Floats) -> Floats:
        """In the squares' units, of the combinations of estimates whose coordinates are the columns given."""
        if self.robust:
            return np.maximum(((self.robust.meat @ coordinates) * coordinates).sum(axis=0), 0)
        return (coordinates**2).sum(axis=0) * self.scaled_variance

    @cached_property
    def _loadings(self) -> Floats:
        """Each estimate's coordinates, as a column; NaN if it is aliased."""
        assert self.system
        loadings = self.system.orthonormal.floats()[:, self.design.columns]
        return (
            np.where(np.isnan(self.coef), np.nan, loadings) if len(loadings) else np.full((1, len(self.coef)), np.nan)
        )

    @cached_property
    def stderr(self) -> Floats:
        if not (self.system and self.has_inference and self.rank):
            return _frozen(np.full(len(self.coef), np.nan))
        with np.errstate(over="ignore"):
            return _frozen(np.ldexp(np.sqrt(self.variances(self._loadings)), self.system.units[self.design.columns]))

    @cached_property
    def covariance(self) -> Floats:
        system = self.solved_system("The covariance matrix")
        loadings, units = self._loadings, system.units[self.design.columns]
        scaled = loadings.T @ (self.robust.meat @ loadings if self.robust else self.scaled_variance * loadings)
        with np.errstate(over="ignore"):
            return _frozen(np.ldexp((scaled + scaled.T) / 2, units[:, None] + units))

    @cached_property
    def t(self) -> Floats:
        defined = (self.stderr > 0) & self.is_testable
        return _frozen(np.divide(self.coef, self.stderr, out=np.full(len(self.coef), np.nan), where=defined))

    @cached_property
    def p(self) -> Floats:
        return _frozen(t_tails(self.t, self.df_tests))

    def conf_int(self, level: float | None = None) -> Floats:
        """A row for each coefficient: the interval's low and high ends."""
        margin = t_critical(self.level if level is None else level, self.df_tests) * self.stderr
        return np.column_stack([self.coef - margin, self.coef + margin])


def _frozen(values: Floats) -> Floats:
    values = values.copy()
    values.flags.writeable = False
    return values
