"""A fit as plain values, ready for JSON."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from leastwise.errors import LeastwiseError
from leastwise.inference.bootstrap import coefficient_p_values
from leastwise.inference.result import Result
from leastwise.prediction.points import Point
from leastwise.support.wording import quoted, suggestion

if TYPE_CHECKING:
    from leastwise.inference.diagnostics import Diagnosis

Columns = Mapping[str, Sequence[Any]]
_SCALARS = (
    "n",
    "n_skipped",
    "df_resid",
    "df_model",
    "sigma",
    "sigma_ml",
    "r2",
    "adj_r2",
    "f",
    "f_p",
    "loglik",
    "aic",
    "bic",
    "digits",
    "errors",
    "level",
)


def term_columns(fit: Result, level: float | None = None) -> dict[str, list[Any]]:
    numbers = {"estimate": fit.coef, "stderr": fit.stderr, "t": fit.t, "p": fit.p}
    numbers["low"], numbers["high"] = fit.conf_int(level).T
    numbers["df"] = fit.df
    if (p_bootstrap := coefficient_p_values(fit.estimate)) is not None:
        numbers["p_bootstrap"] = p_bootstrap
    return {"name": fit.names} | {key: values.tolist() for key, values in numbers.items()}


class _Fields(NamedTuple):
    name: str
    estimate: float
    stderr: float
    t: float
    p: float
    low: float
    high: float


class Coefficient(_Fields):
    """A row of the coefficient table. It unpacks to its seven fields, and `df` is an attribute besides."""

    df: float = math.nan

    def __new__(
        cls,
        name: str,
        estimate: float,
        stderr: float,
        t: float,
        p: float,
        low: float,
        high: float,
        df: float = math.nan,
    ) -> Self:
        row = super().__new__(cls, name, estimate, stderr, t, p, low, high)
        row.df = df
        return row


def coefficient(fit: Result, name: str) -> Coefficient:
    if name not in (names := fit.names):
        raise LeastwiseError(f"The fit has no coefficient {quoted(name)}. {suggestion(str(name), names, 'names')}")
    columns = term_columns(fit)
    return Coefficient(*(columns[key][names.index(name)] for key in (*Coefficient._fields, "df")))


def all_notes(fit: Result, points: Sequence[Point]) -> list[str]:
    return list(dict.fromkeys([*fit.notes, *(note for point in points for note in point.notes)]))


def to_dict(fit: Result, points: Sequence[Point], diagnosis: Diagnosis | None) -> dict[str, Any]:
    record: dict[str, Any] = {
        "formula": fit.formula,
        "terms": as_rows(term_columns(fit)),
        **{name: getattr(fit, name) for name in _SCALARS},
        "notes": all_notes(fit, points),
        "cautions": fit.cautions,
        **point_keys(points),
    }
    if diagnosis:
        record |= diagnosis_keys(diagnosis)
    return with_nulls(record | fit.estimate.record())


def point_keys(points: Sequence[Point]) -> dict[str, Any]:
    rows = [{"at": p.values, "estimate": p.estimate, "low": p.low, "high": p.high} | p.back for p in points]
    return {"predictions": with_nulls(rows)}


def diagnosis_keys(diagnosis: Diagnosis) -> dict[str, Any]:
    found = with_nulls(asdict(diagnosis)) | {"findings": [finding.sentence for finding in diagnosis.findings]}
    anova = found.pop("anova")[:-1]  # the residuals' figures have keys of their own
    return {"diagnostics": found, "anova": anova}


def as_rows(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_columns(rows: Sequence[Mapping[str, Any]]) -> Columns:
    return {key: [row.get(key) for row in rows] for key in dict.fromkeys(key for row in rows for key in row)}


def with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: with_nulls(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_nulls(item) for item in value]
    return (float(value) if math.isfinite(value) else None) if isinstance(value, float) else value
