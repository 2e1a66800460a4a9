"""The content of a model saved in an earlier format, as today's format has it."""

from typing import Any

import numpy as np

from leastwise.output.plain import plain, typed
from leastwise.support.arrays import Floats
from leastwise.support.wording import counted

# In version 2, the sections that each estimator's own keys make.
_SECTIONS = {
    "exact": ["exact"],
    "validated": ["exact"],
    "absorbed": ["exact"],
    "instruments": ["exact", "instruments"],
    "gd": [],
    "sgd": ["sgd"],
    "elastic-net": ["penalty"],
    **{name: [name] for name in ("minimum-norm", "quantile", "huber")},
}


def migrated(content: dict[str, Any], version: object) -> dict[str, Any]:
    if version == 1:
        content = _from_version_1(content)
    if version in (1, 2):
        content = _many_from_version_2(content) if "families" in content else _from_version_2(content)
    return content


def _many_from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    for family in old["families"]:
        for each in family["separate"]:
            if not isinstance(each["fit"], str):
                each["fit"] = _from_version_2(each["fit"])
    return old


def _from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    name, settings = old["estimator"], dict(old.get("settings", {}))
    sections = [old | {"kind": kind} for kind in _SECTIONS[name]]
    if old.get("descent"):
        sections.append(old["descent"] | {"kind": "descent"})
    if name in ("gd", "sgd", "minimum-norm", "quantile", "huber"):
        settings = {"method": name} | settings
    if old.get("k", 1.345) != 1.345:
        settings["k"] = old["k"]
    if name == "validated":
        sections.append(old["validation"] | {"kind": "validation", "lacking": old["lacking"]})
    if curve := old.get("curve"):
        rmse = float(typed(curve["rmse"], Floats)[old["chosen"]])
        sections.append({"kind": "validation", "rmse": rmse, "folds": curve["folds"]})
    if old.get("effects"):
        sections.append(old["effects"] | {"kind": "effects"})
    return old | {"sections": sections, "settings": settings}


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    n, robust, descent, moments = old["n"], old["robust"] or {}, old["descent"], old["moments"]
    rank, width = sum(value is not None for value in old["coefficients"][0]), len(old["names"]) + 2 - old["intercept"]
    new: dict[str, Any] = old | {
        "estimator": "exact" if descent is None else "gd" if moments else "sgd",
        "spec": {"weights": old["weights"], "level": old["level"], "knows_pi": False},
        "variables": [variable | {"local_days": variable["kind"] == "date"} for variable in old["variables"]],
        "others": [{"name": name, "kind": kind} for name, kind in old["response_kinds"].items()],
        "cautions": [],
        "df_resid": max(n - rank, 0),
        "constants": plain(np.array(old["constants"] or [], float)),
    }
    if robust:
        kind, cluster, lags = robust["kind"], robust["cluster"], robust["lags"]
        description = kind.upper() if lags is None else f"Newey–West, {counted(lags, 'lag')}"
        new["spec"]["errors"] = {"kind": kind, "clusters": [cluster] if cluster else [], "lags": lags}
        new["covariance"] = {
            "kind": kind,
            "description": f"clustered by {cluster} ({robust['df'] + 1:,} clusters)" if cluster else description,
            "df": robust["df"],
            "matrix": _array(robust["meat"], [rank, rank]),
        }
    if descent:
        steps = _array(descent["step_numbers"], [-1], "<i8")
        new["descent"] = descent | {name: _array(descent[name], [-1]) for name in ("losses", "gradient_norms")}
        count = len(descent["step_numbers"].rstrip("=")) * 3 // 32
        columns = len(old["names"]) if descent["path"] else 0
        new["descent"] |= {"step_numbers": steps, "path": _array(descent["path"], [count, columns])}
    if moments:
        new["moments"] = {
            "gram": {"top": moments["top"], "width": width, "limbs": moments["limbs"]},
            "scale": plain(np.array(moments["scale"], int).reshape(width)),
            **{name: plain(np.array(moments[name], float).reshape(width)) for name in ("shift", "radius", "rounding")},
            "rows": n,
            "log_weights": old["log_weights"],
        }
    return new


def _array(text: str, shape: list[int], dtype: str = "<f8") -> dict[str, Any]:
    return {"type": dtype, "shape": shape, "bytes": text}
