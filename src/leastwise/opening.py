"""From what a user passes to a spec, its estimator and the rows to fit."""

from typing import Any

from leastwise.data.matrices import matrix_parts, response_names, series_name
from leastwise.data.options import ReadOptions
from leastwise.design.arrays import ArrayReader
from leastwise.design.formula.terms import plain_formula
from leastwise.design.rows import Rows
from leastwise.design.spec import Errors, Spec, column_name, column_names
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimator import Estimator, estimator_for


def open_table(
    formula: str,
    data: Any,
    options: ReadOptions,
    *,
    method: object = None,
    weights: object = None,
    errors: str | None = None,
    cluster: object = None,
    lags: int | None = None,
    level: float = 0.95,
) -> tuple[Rows, Estimator]:
    # Imported here so that work on arrays never loads polars.
    from leastwise.data.source import source
    from leastwise.design.formula.parser import parse
    from leastwise.design.tables import TableReader, formula_for

    weights, wanted = column_name(weights, "weights"), Errors.of(errors, column_names(cluster, "cluster"), lags)
    syntax, opened = parse(formula), source(data, **options)
    spec = Spec(formula_for(syntax, opened, [weights, *wanted.clusters]), weights, wanted, level)
    estimator = estimator_for(method, spec)
    opened = source(opened, reread=estimator.rereads or wanted.kind != "classical")
    reader = TableReader(
        spec,
        opened.options,
        capacity=estimator.capacity,
        is_one_part=len(opened.parts.items) == 1,
        restartable=opened.repeatable,
    )
    return Rows(opened.parts, reader, opened.repeatable, opened.paths), estimator


def open_arrays(
    X: Any,
    y: Any,
    intercept: bool,
    weights: Any,
    *,
    method: object = None,
    errors: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    level: float = 0.95,
    names: list[str] | None = None,
) -> tuple[Rows, Estimator]:
    if y is None:
        raise LeastwiseError("y is None. Give the response, one value for each row of X.")
    groupings = {} if cluster is None else {series_name(cluster) or "cluster": cluster}
    parts, own_names = matrix_parts(X, y, weights, groupings)
    names = names or own_names
    formula = plain_formula(response_names(y, names), names, bool(intercept))
    spec = Spec(formula, None if weights is None else "weights", Errors.of(errors, tuple(groupings), lags), level)
    estimator = estimator_for(method, spec)
    mapped = tuple(str(array.filename) for array in (X, y, weights) if hasattr(type(array), "flush") and array.filename)
    return Rows(parts, ArrayReader(spec, names, estimator.capacity), paths=mapped), estimator
