"""Saved models. docs/saved-models.md describes the format; tests/saved holds a sample of every released version."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.design.coding import coded_designs
from leastwise.design.design import Design, Variable
from leastwise.design.formula.parser import parse
from leastwise.design.formula.terms import expand, plain_formula
from leastwise.design.spec import Spec
from leastwise.design.width import Capacity
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import INFERENCE, Estimate, Section
from leastwise.estimators.registry import stage_classes
from leastwise.inference.events import staggered  # noqa: F401 (it defines its sections)
from leastwise.inference.forecasting import state  # noqa: F401 (it defines its sections)
from leastwise.inference.result import Result
from leastwise.moments.moments import Moments
from leastwise.moments.system import System
from leastwise.output.migration import migrated
from leastwise.output.plain import fields_from, plain, plain_fields, typed
from leastwise.support import limits
from leastwise.support.wording import Caution, printable

FORMAT = "leastwise-model"
FORMAT_VERSION = 3

Saved = tuple[Estimate, int, tuple[str, ...]]  # with the number of rows skipped, and the notes


def to_text(fit: Result) -> str:
    return document_text(fit_content(fit))


def document_text(content: dict[str, Any]) -> str:
    document = {"format": FORMAT, "version": FORMAT_VERSION, "checksum": checksum(content), "model": content}
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def design_content(design: Design) -> dict[str, Any]:
    formula = design.formula
    return {
        "formula": None if formula.is_positional else {"text": formula.text, "dot": formula.dot},
        "response": design.response,
        "intercept": design.intercept,
        "spec": plain_fields(design.spec, "formula"),
        "variables": [{"name": name, **plain(variable._asdict())} for name, variable in design.variables.items()],
        "others": [{"name": name, **plain(variable._asdict())} for name, variable in design.others.items()],
        "names": design.names,
    }


def fit_content(fit: Result) -> dict[str, Any]:
    estimate = fit.estimate
    return {
        **design_content(estimate.design),
        "coefficients": [
            [None if value != value else value for value in row] for row in estimate.coefficients.tolist()
        ],
        **plain_fields(estimate, "design", "solved", "coefficients", "sections"),
        "sections": [{"kind": section.kind, **plain_fields(section)} for section in estimate.sections],
        "n_skipped": fit.n_skipped,
        "notes": fit.notes,
        "cautions": fit.cautions,
        "moments": plain_fields(estimate.solved.moments, "keys") if estimate.solved else None,
    }


def fit_from(content: dict[str, Any]) -> Saved:
    design, coefficients = design_from(content), np.array(content["coefficients"], float)
    fields = fields_from(content, Estimate, "design", "solved", "coefficients", "sections", "own_scores")
    if content["moments"] is not None:
        moments = Moments(design.layout, **fields_from(content["moments"], Moments, "keys"))
        fields["solved"] = System(design, moments, kept=design.columns[~np.isnan(coefficients[0])])
    estimate = Estimate(
        design=design, coefficients=coefficients, sections=tuple(map(_section, content["sections"])), **fields
    )
    if design.names != tuple(content["names"]) or not _hangs_together(estimate):
        raise ValueError("its parts disagree")
    cautions, notes = (typed(content[key], list[str]) for key in ("cautions", "notes"))
    shown = ((Caution if note in cautions else str)(printable(note)) for note in notes)
    return estimate, typed(content["n_skipped"], int), tuple(shown)


def _section(content: dict[str, Any]) -> Section:
    stages = stage_classes()  # importing a stage defines its sections
    while content["kind"] not in Section.classes and next(stages, None):
        pass
    cls = Section.classes[content["kind"]]
    return cls(**fields_from(content, cls))


def _hangs_together(estimate: Estimate) -> bool:
    """Past the checksum and the types, this guards only against a model that was edited on purpose."""
    squares, covariance, rank = estimate.squares, estimate.covariance, estimate.rank
    directions = (covariance.exact_rows, covariance.flat_directions) if covariance else ()
    estimate.statistics()
    return (
        estimate.coefficients.shape[1:] == (len(estimate.design.names),)
        and max(estimate.n, estimate.df_resid) < 2**63
        and (estimate.solved is not None or not any(map(estimate.offers, ("moments", *INFERENCE))))
        and not (min(estimate.n - 1, estimate.df_resid, squares.residual, squares.total) < 0)
        and (bool(estimate.design.formula.absorbed) or not estimate.df_absorbed)
        and (squares.residual != 0 or not estimate.is_testable)
        and all(len(values) >= 2 for values in estimate.design.spec.learned.values())
        and (not covariance or covariance.matrix.shape == (rank, rank) == (len(estimate.system.basis.kept),) * 2)
        and (not estimate.effective or estimate.effective.has_rank(rank))
        and all(each is None or each.shape[1:] == (rank,) for each in directions)
    )


def _variable(entry: dict[str, Any]) -> Variable:
    """A field that is absent takes its default."""
    fields = plain(Variable._field_defaults) | entry
    variable: Variable = typed([fields[key] for key in Variable._fields], Variable)
    return variable


def design_from(content: dict[str, Any]) -> Design:
    variables, others = (
        {typed(entry["name"], str): _variable(entry) for entry in content[role]} for role in ("variables", "others")
    )
    if content["formula"] is None:
        formula = plain_formula([typed(content["response"], str)], list(variables), typed(content["intercept"], bool))
    else:
        formula = expand(
            parse(content["formula"]["text"], content["spec"]["knows_pi"]), typed(content["formula"]["dot"], list[str])
        )
    spec = Spec(formula, **fields_from(content["spec"], Spec, "formula"))
    if spec.filling:
        spec = replace(spec, formula=spec.filling.with_markers(formula))
    (design,) = coded_designs(spec, variables, others, Capacity(len(content["names"]) + limits.COLUMNS))
    names = tuple(typed(content["names"], list[str]))
    if names != design.names and sorted(names) == sorted(design.names):  # the model keeps its own order of columns
        keys = dict(zip(design.names, design.layout[not design.intercept : -1], strict=True))
        regressors = (keys[name] for name in names[design.intercept :])
        design = replace(design, names=names, layout=(design.layout[0], *regressors, design.layout[-1]))
    return design


def checksum(content: Any) -> str:
    """Of the values, not their spelling: a tool that reformats the JSON does not damage the model."""
    values = json.loads(
        json.dumps(content), parse_int=lambda text: float(text) + 0.0, parse_float=lambda text: float(text) + 0.0
    )
    return hashlib.sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def read(path: str, restore: Callable[[dict[str, Any]], Any]) -> Any:
    name = printable(path)
    try:
        with open(path, "rb") as file:
            is_json = file.peek(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
            if is_json and os.fstat(file.fileno()).st_size > limits.MODEL_BYTES:
                raise LeastwiseError(f"{name} is larger than a saved model can be ({limits.MODEL_BYTES >> 30} GB).")
            return from_text(file.read(limits.MODEL_BYTES) if is_json else b"null", name, restore)
    except OSError as error:
        raise LeastwiseError(f"{name} cannot be read: {error.strerror}. Check the path.") from None


def from_text(text: bytes | str, name: str, restore: Callable[[dict[str, Any]], Any] = fit_from) -> Any:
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
        if document["checksum"] == checksum(content := document["model"]):
            with np.errstate(all="raise", under="ignore"):
                return restore(migrated(content, version))
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, AssertionError, RecursionError):
        raise LeastwiseError(damaged.replace("%s", "its content is not that of a model")) from None
    raise LeastwiseError(damaged.replace("%s", "its checksum does not match the rest"))
