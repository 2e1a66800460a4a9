"""The numbers of a fit: each is a line or two over its estimate."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.estimators.descent.history import Descent
from leastwise.estimators.estimate import Estimate
from leastwise.inference import coefficients, likelihood
from leastwise.inference.events.identification import identified
from leastwise.support.arrays import Floats
from leastwise.support.distributions import f_tail, t_criticals, t_tails
from leastwise.support.wording import Caution


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    estimate: Estimate
    n_skipped: int
    _notes: tuple[str, ...]
    _inputs: tuple[str, ...] = ()  # files that it was made from, which it will not write over

    # What was fitted

    @property
    def formula(self) -> str:
        """The model, as text."""
        return self.estimate.design.formula.text

    @property
    def names(self) -> list[str]:
        """The design's columns, intercept first, in the order of `coef`."""
        return list(self.estimate.design.names)

    @property
    def notes(self) -> list[str]:
        """Sentences on what was done with the data, and on what could not be known."""
        return list(map(str, self._notes))

    @property
    def cautions(self) -> list[str]:
        """Those of the notes that undermine the fit, such as the loss of most rows."""
        return [str(note) for note in self._notes if isinstance(note, Caution)]

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self.estimate.n

    @property
    def errors(self) -> str:
        """The kind of standard errors."""
        return self.estimate.covariance.kind if self.estimate.covariance else "classical"

    @property
    def level(self) -> float:
        """The level of the intervals, unless another is asked for."""
        return self.estimate.design.spec.level

    @property
    def descent(self) -> Descent | None:
        """How a gradient descent went; None for any other method."""
        return self.estimate.section(Descent)

    @property
    def converged(self) -> bool:
        """False only for a descent that its step limit cut short."""
        return self.descent is None or self.descent.converged

    # Coefficients

    @cached_property
    def coef(self) -> Floats:
        """The estimates; NaN for an aliased column, and for an event study's effect that is not identified."""
        return _frozen(identified(self.estimate, self.estimate.coef))

    @property
    def digits(self) -> int | None:
        """How many significant digits are guaranteed in every estimate; None where there is no error bound."""
        return self.estimate.digits

    @cached_property
    def stderr(self) -> Floats:
        """The standard errors of the estimates."""
        return _frozen(identified(self.estimate, coefficients.standard_errors(self.estimate)))

    @cached_property
    def covariance(self) -> Floats:
        """The covariance matrix of the estimates."""
        return _frozen(coefficients.covariance_matrix(self.estimate))

    @cached_property
    def t(self) -> Floats:
        """Each estimate over its standard error."""
        defined = (self.stderr > 0) & self.estimate.is_testable
        return _frozen(np.divide(self.coef, self.stderr, out=np.full(len(self.coef), np.nan), where=defined))

    @cached_property
    def df(self) -> Floats:
        """The degrees of freedom of each `t`. With robust or clustered errors each has its own."""
        return _frozen(coefficients.degrees_of_freedom(self.estimate, self.stderr))

    @cached_property
    def p(self) -> Floats:
        """The two-sided p-value of each `t`."""
        return _frozen(t_tails(self.t, self.df))

    def conf_int(self, level: float | None = None) -> Floats:
        """A row for each coefficient: the interval's low and high ends."""
        margin = t_criticals(self.level if level is None else level, self.df) * self.stderr
        return np.column_stack([self.coef - margin, self.coef + margin])

    # The fit as a whole

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""
        return self.estimate.rank

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return self.estimate.df_resid

    @property
    def df_model(self) -> int:
        """The number of coefficients that `f` tests."""
        return self.estimate.df_model

    @property
    def df_tests(self) -> float:
        """The tests' degrees of freedom, where they are not each test's own: with clusters, one fewer than those."""
        return self.estimate.df_tests

    @property
    def rss(self) -> float:
        """The residual sum of squares, weighted if the fit was."""
        return self.estimate.unscaled(self.estimate.squares.residual, 2)

    @property
    def sigma(self) -> float:
        """The residual standard deviation, √(RSS / df_resid)."""
        return self.estimate.unscaled(math.sqrt(self.estimate.scaled_variance))

    @property
    def sigma_ml(self) -> float:
        """The maximum-likelihood σ, √(RSS / n)."""
        return self.estimate.unscaled(math.sqrt(self.estimate.squares.residual / self.n))

    @property
    def r2(self) -> float:
        """The share of the variation that the fit explains: about the mean, or with no constant about zero."""
        squares = self.estimate.squares
        return squares.explained / squares.total if squares.total and self.estimate.offers("r2") else math.nan

    @property
    def adj_r2(self) -> float:
        """R², adjusted for the degrees of freedom used."""
        squares = self.estimate.squares
        used = self.n - self.df_resid - squares.centred
        return self.r2 - used * self.estimate.scaled_variance / (squares.total or math.nan)

    @cached_property
    def f(self) -> float:
        """F for the hypothesis that every slope is zero, by the errors in use."""
        return coefficients.overall_f(self.estimate)

    @cached_property
    def f_df(self) -> float:
        """The degrees of freedom of the denominator of `f`."""
        return self.df_tests if math.isnan(self.f) else coefficients.overall_degrees(self.estimate)

    @property
    def f_p(self) -> float:
        """The p-value of `f`."""
        return f_tail(self.f, self.df_model, self.f_df)

    @property
    def loglik(self) -> float:
        """The Gaussian log-likelihood at its maximum."""
        return likelihood.maximum(self.estimate)

    @property
    def aic(self) -> float:
        """Akaike's information criterion, counting σ as a parameter."""
        return 2 * (self.n - self.df_resid + 1) - 2 * self.loglik

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian information criterion, counting σ as a parameter."""
        return math.log(self.n) * (self.n - self.df_resid + 1) - 2 * self.loglik


def _frozen(values: Floats) -> Floats:
    values = values.copy()
    values.flags.writeable = False
    return values
