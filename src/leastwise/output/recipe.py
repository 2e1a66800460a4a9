"""The command, or the lines of Python, that make a report again."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from leastwise.data.options import ReadOptions
from leastwise.estimators.estimate import Estimate
from leastwise.inference.result import Result


def command_for(
    fit: Result,
    data: str | None,
    output: str,
    flags: Sequence[str] | None,
    options: ReadOptions,
    keywords: Sequence[str] = (),
) -> str:
    """A command if the data is a file and the questions have `flags`, else Python."""
    spec = fit.estimate.design.spec
    given = _fit_keywords(fit.estimate) | dict(options)
    settings = {name: value for name, value in given.items() if value is not None}
    if data and flags is not None and not spec.formula.is_positional:
        return shlex.join(["leastwise", "fit", data, fit.formula, *_flags(settings), *flags, "--report", output])
    call, rows, arrays = f"fit({fit.formula!r}, data", "data", list[str]()
    if spec.formula.is_positional:
        call = "fit_xy(X, y" if spec.formula.intercept else "fit_xy(X, y, intercept=False"
        rows = "(X, y, weights)" if spec.weights else "(X, y)"
        arrays = ["weights", "cluster", "folds"] if isinstance(spec.folds, str) else ["weights", "cluster"]
    arguments = [f"{name}={name if name in arrays else repr(value)}" for name, value in settings.items()]
    lines = ["import leastwise as lw", *([f"data = {data!r}"] if data else [])]
    lines += [f"fit = lw.{', '.join([call, *arguments])})", f"fit.report({', '.join([rows, repr(output), *keywords])})"]
    return "\n".join(lines)


def _fit_keywords(estimate: Estimate) -> dict[str, Any]:
    """Those of `lw.fit` that made it; None for a default."""
    spec = estimate.design.spec
    as_given = ("weights", "where", "time", "unit", "noise", "folds", "seed", "bootstrap", "pool")
    return {
        **{name: getattr(spec, name) for name in as_given},
        "df": None if spec.df == "effective" else spec.df,
        "errors": None if spec.errors.kind in ("classical", "cluster") else spec.errors.kind,
        "cluster": list(spec.errors.clusters) or None,
        "lags": spec.errors.lags,
        "level": None if spec.level == 0.95 else spec.level,
        "smearing": spec.smearing or None,
        "fill": spec.fill or None,
        **estimate.settings,
    }


def _flags(settings: Mapping[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        values = [",".join(value)] if name == "names" and not isinstance(value, str) else value
        for each in values if isinstance(values, list | tuple) else [values]:
            flag = f"--{name.replace('_', '-')}"
            if each is True:
                yield flag
            elif str(each).startswith("-"):  # or it would be read as another flag
                yield f"{flag}={each}"
            else:
                yield from (flag, str(each))
