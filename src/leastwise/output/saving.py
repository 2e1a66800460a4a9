"""Saved models. docs/saved-models.md describes the format; tests/saved holds a sample of every released version."""

import base64
import hashlib
import json
import math
import os
from dataclasses import asdict
from typing import Any

import numpy as np

from leastwise.arithmetic.fixed import BASE, Fixed
from leastwise.design.coding import coded_design
from leastwise.design.design import Design, Variable, array_design
from leastwise.design.formula.parser import parse
from leastwise.design.formula.terms import expand
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Descent, Estimate, Squares
from leastwise.model.model import Model, Robust
from leastwise.moments.moments import Moments
from leastwise.moments.system import System
from leastwise.support import limits
from leastwise.support.arrays import Array
from leastwise.support.distributions import check_level
from leastwise.support.wording import printable

FORMAT = "leastwise-model"
FORMAT_VERSION = 1

_KINDS = ("number", "date", "datetime", "boolean", "category")
_HISTORY = {"step_numbers": "<i8", "losses": "<f8", "gradient_norms": "<f8", "path": "<f8"}


def to_text(model: Model) -> str:
    design, estimate, formula = model.design, model.estimate, model.design.formula
    content = {
        "formula": formula and {"text": formula.text, "dot": formula.dot},
        "response": design.response,
        "response_kinds": design.response_kinds,
        "intercept": design.intercept,
        "weights": design.weights,
        "variables": [{"name": name, **variable._asdict()} for name, variable in design.variables.items()],
        "names": design.names,
        "coefficients": np.where(np.isnan(estimate.coefficients), None, estimate.coefficients.astype(object)).tolist(),  # type: ignore[call-overload]
        "constants": None if estimate.constants is None else estimate.constants.tolist(),
        "digits": estimate.digits,
        "squares": asdict(estimate.squares),
        "n": model.n,
        "n_skipped": model.n_skipped,
        "log_weights": model.log_weights,
        "level": model.level,
        "notes": model.remarks,
        "robust": model.robust and asdict(model.robust) | {"meat": _packed(model.robust.meat, "<f8")},
        "descent": estimate.descent and _descent_content(estimate.descent),
        "moments": model.system and _moments_content(model.system.moments),
    }
    document = {"format": FORMAT, "version": FORMAT_VERSION, "checksum": checksum(content), "model": content}
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def checksum(content: Any) -> str:
    """Of the values, not their spelling: a tool that reformats the JSON does not damage the model."""
    values = json.loads(
        json.dumps(content), parse_int=lambda text: float(text) + 0.0, parse_float=lambda text: float(text) + 0.0
    )
    return hashlib.sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _unpacked(text: str, dtype: str) -> Array:
    return np.frombuffer(base64.b64decode(text, validate=True), dtype)


def _descent_content(descent: Descent) -> dict[str, Any]:
    scalars = {"method": descent.method, "converged": descent.converged, "learning_rate": descent.learning_rate}
    return scalars | {name: _packed(getattr(descent, name), dtype) for name, dtype in _HISTORY.items()}


def _moments_content(moments: Moments) -> dict[str, Any]:
    rows, columns = np.triu_indices(len(moments.keys))
    vectors = {name: getattr(moments, name).tolist() for name in ("scale", "shift", "radius", "rounding")}
    return vectors | {"top": moments.gram.top, "limbs": _packed(moments.gram.limbs[:, rows, columns], "<i4")}


def read(path: str) -> Model:
    name = printable(path)
    try:
        with open(path, "rb") as file:
            is_json = file.peek(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
            if is_json and os.fstat(file.fileno()).st_size > limits.MODEL_BYTES:
                raise LeastwiseError(f"{name} is larger than a saved model can be ({limits.MODEL_BYTES >> 30} GB).")
            return from_text(file.read(limits.MODEL_BYTES) if is_json else b"null", name)
    except OSError as error:
        raise LeastwiseError(f"{name} cannot be read: {error.strerror}. Check the path.") from None


def from_text(text: bytes | str, name: str) -> Model:
    damaged = f"{name} is damaged: %s. Restore it from a copy, or fit and save the model again."
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise LeastwiseError(damaged.replace("%s", "it is not complete JSON")) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise LeastwiseError(f"{name} is not a leastwise model. Make one with 'leastwise fit --save' or fit.save().")
    version = document.get("version")
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise LeastwiseError(
            f"{name} was saved in format version {version} by a newer leastwise; this one reads up to version "
            f"{FORMAT_VERSION}. Upgrade leastwise."
        )
    try:
        _require(version == FORMAT_VERSION and document["checksum"] == checksum(document["model"]), "checksum")
        with np.errstate(all="raise", under="ignore"):
            return _model(document["model"])
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = printable(error) if isinstance(error, _Mismatch) else "its content is not that of a model"
        raise LeastwiseError(damaged.replace("%s", cause)) from None


class _Mismatch(ValueError):
    pass


def _require(holds: object, what: str) -> None:
    if not holds:
        raise _Mismatch(f"its {what} does not match the rest")


def _numbers(values: Any, shape: tuple[int, ...], least: float, most: float) -> Array:
    array = np.array(values, float)
    _require(array.shape == shape and ((array >= least) & (array <= most)).all(), "numbers' size or range")
    return array


def _whole(value: Any, least: int, most: int) -> int:
    return int(_numbers(value, (), least, most))


def _texts(values: Any) -> tuple[str, ...]:
    _require(isinstance(values, list) and all(isinstance(value, str) for value in values), "text")
    return tuple(values)


def _model(content: dict[str, Any]) -> Model:
    design = _design(content)
    n, log_weights = _whole(content["n"], 1, 2**62), float(_numbers(content["log_weights"], (), -1e30, 1e30))
    coefficients = np.array(content["coefficients"], float)
    _require(coefficients.shape[1:] == (len(design.names),) and 0 < len(coefficients) < 4, "estimates' number")
    _require(not np.isinf(coefficients).any(), "estimates' range")
    saved = content["squares"]
    squares = Squares(
        float(_numbers(saved["residual"], (), 0, 1e300)),
        float(_numbers(saved["explained"], (), -1e300, 1e300)),
        float(_numbers(saved["total"], (), 0, 1e300)),
        _whole(saved["power"], -2000, 2000),
        bool(saved["centred"]),
        bool(saved["perfect"]),
    )
    descent = None if content["descent"] is None else _descent(content["descent"])
    aliased = (int(np.isnan(coefficients[0]).sum()),)
    constants = _numbers(content["constants"], aliased, -math.inf, math.inf) if content["moments"] is None else None
    estimate = Estimate(coefficients, _whole(content["digits"], 0, 15), squares, descent, constants)
    system = robust = None
    if content["moments"] is not None:
        system = System(design, _moments(content["moments"], design, n, log_weights))
        if descent is None or descent.converged:
            _require(np.array_equal(design.columns[~np.isnan(coefficients[0])], system.basis.kept), "aliasing")
    if (saved := content["robust"]) is not None:
        rank = int(np.count_nonzero(~np.isnan(coefficients[0])))
        meat = _numbers(_unpacked(saved["meat"], "<f8").reshape(rank, rank), (rank, rank), -1e300, 1e300)
        kind, cluster = _texts([saved["kind"], saved["cluster"] or ""])
        lags = None if saved["lags"] is None else _whole(saved["lags"], 0, n)
        robust = Robust(kind, _whole(saved["df"], 0, n), meat, cluster or None, lags)
    skipped, notes = _whole(content["n_skipped"], 0, 2**62), tuple(map(printable, _texts(content["notes"])))
    return Model(design, estimate, system, n, skipped, log_weights, robust, check_level(content["level"]), notes)


def _design(content: dict[str, Any]) -> Design:
    variables = {}
    for entry in content["variables"]:
        name, kind = _texts([entry["name"], entry["kind"]])
        ends = (
            (None, None)
            if entry["low"] is None
            else _numbers([entry["low"], entry["high"]], (2,), -math.inf, math.inf).tolist()
        )
        _require(kind in _KINDS, "kind of column")
        variables[name] = Variable(entry["kind"], ends[0], ends[1], _texts(entry["levels"]))
    response, weights = _texts([content["response"], content["weights"] or ""])
    if content["formula"] is None:
        design = array_design(variables, response, bool(content["intercept"]), bool(weights))
    else:
        formula, kinds = (
            expand(parse(content["formula"]["text"]), _texts(content["formula"]["dot"])),
            dict(content["response_kinds"]),
        )
        _require(formula.predictors == tuple(variables) and set(kinds.values()) <= set(_KINDS), "formula")
        design = coded_design(formula, variables, kinds, weights or None, len(content["names"]))
    _require(design.names == _texts(content["names"]), "list of names")
    return design


def _descent(saved: dict[str, Any]) -> Descent:
    steps, losses, norms, path = (_unpacked(saved[name], dtype) for name, dtype in _HISTORY.items())
    _require(len(steps) == len(losses) == len(norms), "history")
    rate = None if saved["learning_rate"] is None else float(saved["learning_rate"])
    path = path.reshape(len(steps), len(path) // len(steps))
    (method,) = _texts([saved["method"]])
    return Descent(
        method, bool(saved["converged"]), int(steps[-1]), float(losses[-1]), rate, steps, losses, norms, path
    )


def _moments(saved: dict[str, Any], design: Design, n: int, log_weights: float) -> Moments:
    width = len(design.layout)
    packed = _unpacked(saved["limbs"], "<i4").reshape(-1, width * (width + 1) // 2)
    _require(0 < len(packed) < 50 and np.abs(packed).max() < BASE, "moments' range")
    limbs = np.zeros((len(packed), width, width))
    rows, columns = np.triu_indices(width)
    limbs[:, rows, columns] = limbs[:, columns, rows] = packed
    moments = Moments(
        design.layout,
        Fixed(limbs, _whole(saved["top"], -2, 4)),
        _numbers(saved["scale"], (width,), -5000, 2000).astype(int),
        _numbers(saved["shift"], (width,), -1.8e308, 1.8e308),
        _numbers(saved["radius"], (width,), 0, 1e9),
        _numbers(saved["rounding"], (width,), 0, 1),
        n,
        log_weights,
    )
    _require(moments.norms[0] > 0 and ((moments.radius > 0) == (moments.norms > 0)).all(), "moments' error bound")
    return moments
