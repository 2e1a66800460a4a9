"""Tail probabilities and quantiles. Each tail is computed directly, never as 1 − cdf, so tiny ones keep their digits.

SciPy is imported on first use: a fit that is asked only for its estimates never pays for it.
"""

import math

import numpy as np

from leastwise.support.arrays import Floats
from leastwise.support.checks import check_level


def t_tails(t: Floats, df: float | Floats) -> Floats:
    from scipy.special import stdtr

    return 2 * stdtr(np.where(df, df, math.nan), -np.abs(t))


def t_critical(level: float, df: float) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(df or math.nan, (1 - check_level(level)) / 2))


def t_criticals(level: float, df: Floats) -> Floats:
    from scipy.special import stdtrit

    distinct = np.unique(df)
    criticals = -stdtrit(np.where(distinct, distinct, math.nan), (1 - check_level(level)) / 2)
    return criticals[np.searchsorted(distinct, df)]


def f_tail(f: float, df_numerator: int, df_denominator: float) -> float:
    from scipy.special import fdtrc

    return float(fdtrc(df_numerator or math.nan, df_denominator or math.nan, f))


def chi_square_tail(statistic: float, df: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df or math.nan, statistic))
