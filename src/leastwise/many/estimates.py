"""The numbers of many fits, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from leastwise.result import Fit
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.distributions import t_criticals, t_tails


@dataclass
class Estimates:
    """The last axis is that of the fits. What is undefined is NaN."""

    n: Integers
    df_resid: Integers
    is_testable: Mask
    sigma: Floats
    r2: Floats
    coef: Floats  # a row for each term
    stderr: Floats
    df_tests: Floats  # one row, or a row for each term
    cv_rmse: Floats | None = field(default=None, metadata={"saved": False})  # if the fits were cross-validated
    p_bootstrap: Floats | None = field(default=None, metadata={"saved": False})  # a row for each term

    @classmethod
    def undefined(cls, terms: int, count: int) -> "Estimates":
        n, df_resid = np.zeros((2, count), int)
        sigma, r2 = np.full((2, count), np.nan)
        coef, stderr, df_tests = np.full((3, terms, count), np.nan)
        return cls(n, df_resid, np.zeros(count, bool), sigma, r2, coef, stderr, df_tests)

    def put(self, index: int, fit: Fit | None, names: Sequence[str]) -> None:
        """A fit may lack the terms for levels that its rows do not have."""
        self.coef[:, index] = self.stderr[:, index] = self.sigma[index] = self.r2[index] = np.nan
        self.df_resid[index] = self.is_testable[index] = 0
        if fit is None:
            return
        self.n[index], self.df_resid[index], self.is_testable[index] = fit.n, fit.df_resid, fit.estimate.is_testable
        self.sigma[index], self.r2[index] = fit.sigma, fit.r2
        rows = [names.index(name) for name in fit.names] if fit.names != list(names) else slice(None)
        self.coef[rows, index], self.stderr[rows, index] = fit.coef, fit.stderr
        if fit.estimate.effective and len(self.df_tests) < len(self.coef):
            self.df_tests = self.df_tests.repeat(len(self.coef), axis=0)
        if fit.estimate.effective:
            self.df_tests[rows, index] = fit.df
        else:
            self.df_tests[:, index] = fit.df_tests
        self.put_resampled(index, fit, names)

    def put_resampled(self, index: int, fit: Fit, names: Sequence[str]) -> None:
        if fit.estimate.design.spec.bootstrap:
            if self.p_bootstrap is None:
                self.p_bootstrap = np.full(self.coef.shape, np.nan)
            self.p_bootstrap[[names.index(name) for name in fit.names], index] = fit.p_bootstrap
        if validation := fit.estimate.record().get("cv"):
            if self.cv_rmse is None:
                self.cv_rmse = np.full(len(self.n), np.nan)
            self.cv_rmse[index] = validation["rmse"]

    def statistics(self) -> dict[str, Floats]:
        found = {"sigma": self.sigma, "r2": self.r2}
        return found if self.cv_rmse is None else found | {"cv_rmse": self.cv_rmse}

    def take(self, fits: slice) -> "Estimates":
        return Estimates(**{name: values[..., fits] for name, values in vars(self).items() if values is not None})

    @property
    def is_incomplete(self) -> Mask:
        return np.logical_or.reduce(np.isnan(self.coef))

    def term_columns(self, level: float) -> dict[str, Floats]:
        """As in a fit's table, each terms × fits."""
        coef, stderr = self.coef, self.stderr
        t = np.divide(coef, stderr, out=np.full(coef.shape, np.nan), where=(stderr > 0) & self.is_testable)
        margin = t_criticals(level, self.df_tests) * stderr
        p, df = t_tails(t, self.df_tests), np.where(np.isnan(stderr), np.nan, self.df_tests)
        low, high = coef - margin, coef + margin
        columns = {"estimate": coef, "stderr": stderr, "t": t, "p": p, "low": low, "high": high, "df": df}
        return columns if self.p_bootstrap is None else columns | {"p_bootstrap": self.p_bootstrap}
