"""From what a user passes to a spec, its estimator and the rows to fit."""

from collections.abc import Collection, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, TypedDict, cast

from leastwise.data.dask import DaskParts
from leastwise.data.matrices import matrix_parts, response_names, series_name
from leastwise.data.options import ReadOptions
from leastwise.design.arrays import ArrayReader
from leastwise.design.formula.terms import plain_formula
from leastwise.design.rows import Rows
from leastwise.design.spec import Errors, Spec, column_name, column_names
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimator import Estimator, all_settings, estimator_for
from leastwise.inference.bootstrap import check_bootstrap
from leastwise.pipeline import rereads, transforms_for
from leastwise.support.checks import check_keywords

if TYPE_CHECKING:
    from leastwise.data.source import Source
    from leastwise.design.tables import TableReader


class MethodOptions(TypedDict, total=False):
    """The keywords of `fit_xy`. With a method's name, its settings are keywords too."""

    method: Estimator | str | None
    errors: str | None
    cluster: Any
    lags: int | None
    level: float
    df: str | None
    bootstrap: int | None
    folds: Any
    seed: int | None


class FitOptions(MethodOptions, ReadOptions, total=False):
    """The keywords of `fit`, `fit_by` and `rolling`."""

    weights: str | None
    where: str | None
    time: str | None
    unit: str | None
    noise: str | None
    smearing: bool
    fill: bool
    pool: int | None


def open_table(
    formula: str, data: Any, options: FitOptions, by: str | Sequence[str] | None = None
) -> tuple[Rows, Estimator]:
    # Imported here so that work on arrays never loads polars.
    from leastwise.data.source import source

    ((reader, estimator),), opened = _describe([formula], data, options, by)
    return reader.rows(source(opened, reread=rereads(reader.spec, estimator))), estimator


def open_tables(
    formulas: Sequence[str], data: Any, options: FitOptions, file: IO[bytes]
) -> list[tuple[Rows, Estimator]]:
    """The data is read once, into `file`. Dask's workers cannot share that, so they read it for each formula."""
    from leastwise.design.tables import read_once

    described, opened = _describe(formulas, data, options, None)
    readers = [reader for reader, _ in described]
    is_remote = isinstance(opened.parts, DaskParts)
    rows = [reader.rows(opened) for reader in readers] if is_remote else read_once(readers, opened, file)
    return [(each, estimator) for each, (_, estimator) in zip(rows, described, strict=True)]


def _describe(
    formulas: Sequence[str], data: Any, options: FitOptions, by: str | Sequence[str] | None
) -> tuple[list[tuple["TableReader", Estimator]], "Source"]:
    from leastwise.data.source import source
    from leastwise.design.formula.parser import parse
    from leastwise.design.roles import spec_for
    from leastwise.design.tables import TableReader

    _check_keywords(options, FitOptions.__annotations__)
    given: Mapping[str, Any] = options
    reading = cast(ReadOptions, {name: given[name] for name in ReadOptions.__annotations__ if name in given})
    fields = _shared_fields(options, column_names(options.get("cluster"), "cluster"), options.get("folds"))
    fields |= {name: column_name(given.get(name), name) for name in ("weights", "where", "time", "unit")}
    fields |= {"by": column_names(by, "by"), "smearing": bool(options.get("smearing"))}
    fields |= {"noise": options.get("noise"), "fill": bool(options.get("fill")), "pool": options.get("pool")}
    syntaxes, opened, described = list(map(parse, formulas)), source(data, **reading), []
    for spec in (spec_for(syntax, opened, **fields) for syntax in syntaxes):
        estimator = _estimator(options, spec)
        described.append((TableReader(spec, opened.options, capacity=estimator.capacity), estimator))
    return described, opened


def open_arrays(
    X: Any, y: Any, intercept: bool, weights: Any, options: MethodOptions, names: list[str] | None = None
) -> tuple[Rows, Estimator]:
    _check_keywords(options, ["intercept", "weights", *MethodOptions.__annotations__])
    if y is None:
        raise LeastwiseError("y is None. Give the response, one value for each row of X.")
    clusters, folds = _cluster_arrays(options.get("cluster")), options.get("folds")
    labelled_folds = {"folds": folds} if hasattr(folds, "__len__") else {}
    parts, own_names = matrix_parts(X, y, weights, clusters | labelled_folds)
    names = names or own_names
    spec = Spec(
        plain_formula(response_names(y, names), names, bool(intercept)),
        weights=None if weights is None else "weights",
        **_shared_fields(options, tuple(clusters), "folds" if labelled_folds else folds),
    )
    estimator = _estimator(options, spec)
    mapped = tuple(str(array.filename) for array in (X, y, weights) if hasattr(type(array), "flush") and array.filename)
    return Rows(parts, ArrayReader(spec, names, estimator.capacity), paths=mapped), estimator


def _cluster_arrays(cluster: Any) -> dict[str, Any]:
    """From one array of labels, or a dict of several."""
    if isinstance(cluster, Mapping):
        return {str(name): labels for name, labels in cluster.items()}
    return {} if cluster is None else {series_name(cluster) or "cluster": cluster}


def _shared_fields(options: MethodOptions, clusters: tuple[str, ...], folds: Any) -> dict[str, Any]:
    errors = Errors.of(options.get("errors"), clusters, options.get("lags"))
    given = {name: value for name in ("level", "df", "bootstrap", "seed") if (value := options.get(name)) is not None}
    return {"errors": errors, "folds": folds, **given}


def _check_keywords(options: Mapping[str, Any], known: Collection[str]) -> None:
    if not options.keys() <= set(known):
        check_keywords(options, [*known, *all_settings()])


def _estimator(options: Mapping[str, Any], spec: Spec) -> Estimator:
    given = {name: value for name, value in options.items() if value is not None}
    settings = {name: value for name, value in given.items() if name not in FitOptions.__annotations__}
    estimator = estimator_for(given.get("method"), spec, settings)
    check_bootstrap(spec, estimator)
    for transform in transforms_for(spec):
        transform.check(spec)
    return estimator
