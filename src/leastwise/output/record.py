"""A fit as plain values, ready for JSON."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from leastwise.inference.diagnostics import Diagnosis
from leastwise.model.model import Model
from leastwise.prediction.points import Point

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


def term_columns(model: Model, level: float | None = None) -> dict[str, list[Any]]:
    low, high = model.conf_int(level).T
    numbers = {"estimate": model.coef, "stderr": model.stderr, "t": model.t, "p": model.p, "low": low, "high": high}
    return {"name": model.names} | {key: values.tolist() for key, values in numbers.items()}


def all_notes(model: Model, points: Sequence[Point]) -> list[str]:
    return list(dict.fromkeys([*model.notes, *(note for point in points for note in point.notes)]))


def to_dict(model: Model, points: Sequence[Point], diagnosis: Diagnosis | None) -> dict[str, Any]:
    columns = term_columns(model)
    record: dict[str, Any] = {
        "formula": model.formula,
        "terms": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
        **{name: getattr(model, name) for name in _SCALARS},
        "notes": all_notes(model, points),
        "predictions": [{"at": p.values, "estimate": p.estimate, "low": p.low, "high": p.high} for p in points],
    }
    if diagnosis:
        record["diagnostics"] = asdict(diagnosis) | {"findings": [finding.sentence for finding in diagnosis.findings]}
        record["anova"] = record["diagnostics"].pop("anova")
    if model.descent:
        record["descent"] = {name: getattr(model.descent, name) for name in ("method", "converged", "steps", "loss")}
    return _with_nulls(record)


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_nulls(item) for item in value]
    return (float(value) if math.isfinite(value) else None) if isinstance(value, float) else value
