"""Tests of the Gaussian model's assumptions."""

import math
from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.design.time.series import Series
from leastwise.estimators.estimate import Estimate
from leastwise.inference.anova import AnovaRow, anova
from leastwise.inference.findings import Evidence, Finding, Test, findings
from leastwise.inference.influence import check_fitted_rows
from leastwise.inference.neighbours import Neighbours, Pairs
from leastwise.inference.residual_sums import InfluentialRow, ResidualSummer, ResidualSums
from leastwise.moments.projection import involved_columns, project
from leastwise.support.arrays import Floats
from leastwise.support.distributions import chi_square_tail, f_tail
from leastwise.support.tables import Table
from leastwise.support.wording import bullets, for_terminal, number, p_value

_TABLE_ROWS = 1000
_FEW_ROWS = 30
_DEPENDENT = 1e-11  # of a helper column's square, left after the others


@dataclass(frozen=True)
class Diagnosis:
    """Tests of the model's assumptions, and the `findings` that they lead to. Print it for a report."""

    n: int
    durbin_watson: float
    breusch_pagan: float
    breusch_pagan_p: float
    jarque_bera: float
    jarque_bera_p: float
    reset: float
    reset_p: float
    skewness: float
    excess_kurtosis: float
    max_studentised: float  # the size of the largest residual, in standard deviations of the others
    outlier_p: float
    max_leverage: float
    max_cooks: float
    loo_rmse: float
    vif: dict[str, float]
    influential: tuple[InfluentialRow, ...]
    findings: tuple[Finding, ...]
    anova: tuple[AnovaRow, ...]

    def __str__(self) -> str:
        return for_terminal(self.text())

    def text(self) -> str:
        return "\n\n".join([*(table.text() for table in self.tables()), bullets("Findings", self.sentences())])

    def tables(self) -> list[Table]:
        tests = [
            ["Durbin–Watson", number(self.durbin_watson, 4), ""],
            ["Breusch–Pagan", number(self.breusch_pagan, 4), p_value(self.breusch_pagan_p)],
            ["Jarque–Bera", number(self.jarque_bera, 4), p_value(self.jarque_bera_p)],
            ["RESET", number(self.reset, 4), p_value(self.reset_p)],
            ["Largest studentised residual", number(self.max_studentised, 4), p_value(self.outlier_p)],
            ["Largest leverage", number(self.max_leverage, 4), ""],
            ["Leave-one-out RMSE", number(self.loo_rmse), ""],
        ]
        *terms, residuals = ([r.term, str(r.df), number(r.sum_sq), number(r.f, 4), p_value(r.p)] for r in self.anova)
        anova = [*terms[:_TABLE_ROWS], [*residuals[:3], "", ""]]
        inflation = [[name, number(value, 4)] for name, value in self.vif.items() if not math.isnan(value)][
            :_TABLE_ROWS
        ]
        several_sources = len({row.source for row in self.influential}) > 1
        influential = [
            [
                row.place if several_sources else row.short_place,
                number(row.cooks, 3),
                number(row.leverage, 3),
                number(row.residual),
            ]
            for row in self.influential
        ]
        tables = [
            Table(["diagnostic", "value", "p"], tests),
            Table(["ANOVA (type II)", "df", "sum of squares", "F", "p"], anova),
            Table(["column", "variance inflation"], inflation if len(inflation) > 1 else []),
            Table(["most influential", "Cook's distance", "leverage", "residual"], influential),
        ]
        return [table for table in tables if table.rows]

    def sentences(self) -> list[str]:
        if math.isnan(self.durbin_watson) and math.isnan(self.skewness) and not self.findings:
            return ["There are no residuals to judge the model's assumptions by."]
        weakly = f" With {self.n} rows, only a gross departure would show." * (self.n < _FEW_ROWS)
        return list(map(str, self.findings)) or [
            f"Nothing in the residuals contradicts the model's assumptions.{weakly}"
        ]


def diagnose(estimate: Estimate, rows: Rows) -> Diagnosis:
    summer = ResidualSummer(estimate)
    sums, neighbours = rows.fold(partial(_block_sums, summer), _merged, summer.measure.precise) or (None, None)
    check_fitted_rows(estimate, int(sums.powers[0]) if sums else 0, sums.powers[2] * summer.unit**2 if sums else 0)
    assert sums
    assert neighbours
    if not neighbours.is_in_order:
        held = rows.fold(partial(_block_series, summer), add, summer.measure.precise) or []
        neighbours = Neighbours.of(Series.joined(held).in_order())
    evidence = _evidence(estimate, sums, neighbours.pairs) if estimate.is_testable else Evidence()
    vif = _inflation(estimate)
    left_out = estimate.unscaled(summer.unit * math.sqrt(sums.left_out / estimate.n))
    return Diagnosis(
        n=estimate.n,
        durbin_watson=evidence.durbin_watson,
        breusch_pagan=evidence.spread.statistic,
        breusch_pagan_p=evidence.spread.p,
        jarque_bera=evidence.normality.statistic,
        jarque_bera_p=evidence.normality.p,
        reset=evidence.reset.statistic,
        reset_p=evidence.reset.p,
        skewness=evidence.skewness,
        excess_kurtosis=evidence.kurtosis,
        max_studentised=math.sqrt(evidence.outlier.statistic),
        outlier_p=evidence.outlier.p,
        max_leverage=sums.max_leverage,
        max_cooks=sums.influential[0].cooks if sums.influential else math.nan,
        loo_rmse=math.nan if sums.fitted_exactly else left_out,
        vif=vif,
        influential=sums.influential,
        findings=tuple(findings(estimate, evidence, sums, vif)),
        anova=tuple(anova(estimate)),
    )


Found = tuple[ResidualSums, Neighbours]


def _block_sums(summer: ResidualSummer, block: Block) -> Found:
    sums, series = summer(block)
    return sums, Neighbours.of(series)


def _merged(first: Found, second: Found) -> Found:
    return first[0].merge(second[0]), first[1].merge(second[1])


def _block_series(summer: ResidualSummer, block: Block) -> list[Series]:
    return [summer(block)[1]]


def _evidence(estimate: Estimate, sums: ResidualSums, pairs: Pairs) -> Evidence:
    """Curvature and an outlier are each tested as further columns: powers of the fit, and a dummy for one row."""
    along, own, targets = np.split(sums.curves, [estimate.rank, estimate.rank + 2], axis=1)
    row = sums.extreme
    products = np.block([[own, np.array([[row.square], [0]])], [np.array([[row.square, 0, 1]])]])
    along, targets = np.vstack([along, row.coordinates]), np.append(targets, row.residual)
    unit = 1 / np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), np.inf))
    products, targets = (products - along @ along.T) * np.outer(unit, unit), targets * unit

    def test(added: list[int], given: list[int], tries: int = 1) -> Test:
        (before, df_before), (after, df_after) = (
            _explained(products[np.ix_(columns, columns)], targets[columns], 1.0) for columns in (given, given + added)
        )
        total, df, df_left = float(sums.powers[2]), df_after - df_before, estimate.df_resid - df_after
        if not df or df_left < 1:
            return Test()
        f = max(after - before, 0) / df / (max(total - after, 1e-16 * total) / df_left)
        return Test(f, min(tries * f_tail(f, df, df_left), 1), (after - before) / total)

    square, cube, dummy = range(3)
    skewness, kurtosis = _shape(sums)
    jarque_bera = estimate.n / 6 * (skewness**2 + kurtosis**2 / 4)
    return Evidence(
        bend=test([square], []),
        bend_without_outlier=test([square], [dummy]),
        reset=test([square, cube], []),
        outlier=test([dummy], [], estimate.n),  # by Bonferroni, since the row is the worst of n
        outlier_given_bend=test([dummy], [square], estimate.n),
        spread=_breusch_pagan(estimate, sums),
        normality=Test(jarque_bera, chi_square_tail(jarque_bera, 2)),
        skewness=skewness,
        kurtosis=kurtosis,
        durbin_watson=pairs.durbin_watson(float(sums.powers[2])),
        correlation=pairs.correlation(float(sums.powers[2])),
        pairs=pairs,
    )


def _explained(products: Floats, targets: Floats, scale: float) -> tuple[float, int]:
    """The sum of squares that helper columns explain, and how many of them are independent."""
    sizes, axes = np.linalg.eigh(products)
    usable = sizes > _DEPENDENT * scale
    return float(((targets @ axes[:, usable]) ** 2 / sizes[usable]).sum()), int(usable.sum())


def _breusch_pagan(estimate: Estimate, sums: ResidualSums) -> Test:
    """Koenker's studentised form: n times the R² of the squared residuals on the columns."""
    centred = (sums.spread - np.outer(sums.spread[0], sums.spread[0]) / estimate.n)[1:, 1:]
    explained, df = _explained(centred[:-1, :-1], centred[-1, :-1], sums.spread.diagonal()[:-1].max())
    if not df or centred[-1, -1] <= _DEPENDENT * sums.spread[-1, -1]:
        return Test()
    share = explained / float(centred[-1, -1])
    return Test(estimate.n * share, chi_square_tail(estimate.n * share, df), share)


def _shape(sums: ResidualSums) -> tuple[float, float]:
    _, mean, second, third, fourth = (sums.powers / sums.powers[0]).tolist()
    if (variance := second - mean**2) <= _DEPENDENT * second:
        return math.nan, math.nan
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    return skewness, (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3


def _inflation(estimate: Estimate) -> dict[str, float]:
    estimate.require("diagnostics", "Diagnosis")
    system = estimate.system
    sizes = system.moments.spreads if system.spans_constant else system.moments.norms
    inflation = (system.loadings**2).sum(axis=0) * sizes**2
    inflation[system.aliased] = np.nan
    if system.spans_constant and not estimate.design.intercept:  # like an intercept, what stands in for one has none
        inflation[involved_columns(system.moments, project(system.moments, system.basis, np.array([0])))[0]] = np.nan
    return {estimate.design.name_at(k): float(inflation[k]) for k in estimate.design.columns if k}
