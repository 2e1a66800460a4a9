"""Dataclasses as the plain values of JSON, and back by their annotations. Nothing that is read is ever run."""

import base64
import math
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, get_type_hints

import msgspec
import numpy as np

from leastwise.arithmetic.fixed import Fixed

_STORED_AS = {"f": "<f8", "i": "<i8", "b": "|b1"}

_annotations = cache(get_type_hints)


def plain(value: Any) -> Any:
    return _spelt(msgspec.to_builtins(value, enc_hook=_encoded))


def typed(value: Any, annotation: Any) -> Any:
    """Raises a ValueError if the value is not of that type."""
    return msgspec.convert(value, annotation, strict=False, dec_hook=_decoded)


def plain_fields(instance: Any, *left_out: str) -> dict[str, Any]:
    names = (field.name for field in fields(instance) if field.metadata.get("saved", True))
    return {name: plain(getattr(instance, name)) for name in names if name not in left_out}


def fields_from(content: dict[str, Any], cls: Any, *left_out: str) -> dict[str, Any]:
    """A field that is absent takes its default."""
    names = (field.name for field in fields(cls) if field.name in content and field.name not in left_out)
    return {name: typed(content[name], _annotations(cls)[name]) for name in names}


def _spelt(value: Any) -> Any:
    """JSON has no NaN or infinity, so they go as text, which msgspec reads back as numbers."""
    if isinstance(value, dict):
        return {key: _spelt(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spelt(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _encoded(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str):  # a Caution; the fit saves which notes are
        return str(value)
    if isinstance(value, Fixed):  # always cross-products, so one triangle is enough
        rows, columns = np.triu_indices(value.shape[0])
        return {"top": value.top, "width": value.shape[0], "limbs": _packed(value.limbs[:, rows, columns], "<i4")}
    dtype = _STORED_AS[value.dtype.kind]
    return {"type": dtype, "shape": value.shape, "bytes": _packed(value, dtype)}


def _decoded(annotation: Any, saved: Any) -> Any:
    if annotation is Fixed:
        width = saved["width"]
        triangles = _unpacked(saved["limbs"], "<i4").reshape(-1, width * (width + 1) // 2)
        limbs, (rows, columns) = np.zeros((len(triangles), width, width)), np.triu_indices(width)
        limbs[:, rows, columns] = limbs[:, columns, rows] = triangles
        return Fixed(limbs, typed(saved["top"], Annotated[int, msgspec.Meta(ge=-20, le=20)]))
    if saved["type"] not in _STORED_AS.values():
        raise ValueError("unknown type of array")
    return _unpacked(saved["bytes"], saved["type"]).reshape(saved["shape"])


def _packed(values: Any, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _unpacked(text: str, dtype: str) -> Any:
    return np.frombuffer(base64.b64decode(text, validate=True), dtype)
