"""Opens the data for many fits."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from leastwise.data.options import ReadOptions
from leastwise.data.source import source
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimator import Estimator
from leastwise.opening import FitOptions, open_table


def open_rereadable(formula: str, data: Any, options: FitOptions, by: str | Sequence[str]) -> tuple[Rows, Estimator]:
    """A stream is kept in a temporary file, since only its end shows whether some group needs its rows again."""
    if options.get("fill") or options.get("pool") is not None:
        raise LeastwiseError(
            "--fill and --pool learn from all the rows, which would carry one group's or window's values into "
            "another's fit. Fit each with --where, or fill by hand, as in coalesce(x, 0) + is.na(x)."
        )
    given: Mapping[str, Any] = options
    reading = {name: value for name, value in given.items() if name in ReadOptions.__annotations__}
    others = cast(FitOptions, {name: value for name, value in given.items() if name not in reading})
    return open_table(formula, source(data, reread=True, **reading), others, by)
