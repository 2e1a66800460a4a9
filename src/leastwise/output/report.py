"""The report: one HTML file that needs no network and runs no script."""

from __future__ import annotations

import base64
import io
import os
import shlex
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING

import jinja2
from matplotlib.axes import Axes

from leastwise.data.options import ReadOptions
from leastwise.errors import LeastwiseError
from leastwise.inference.diagnostics import Diagnosis
from leastwise.output import summary
from leastwise.output.atomic import PathLike
from leastwise.output.meanings import meanings
from leastwise.output.plots import figures
from leastwise.output.plots.sample import Sample
from leastwise.output.record import all_notes
from leastwise.prediction.points import Point
from leastwise.support.wording import printable, quoted
from leastwise.version import VERSION

if TYPE_CHECKING:
    from leastwise.result import Fit


def check_report_name(path: PathLike) -> None:
    if os.path.splitext(path)[1].lower() not in ("", ".html", ".htm"):
        raise LeastwiseError(
            f"A report is a web page, so it cannot be {quoted(os.fspath(path))}. End the name in .html; a browser can "
            "print it to PDF."
        )


def report_html(fit: Fit, sample: Sample, diagnosis: Diagnosis | None, points: Sequence[Point], command: str) -> str:
    template = files("leastwise.output").joinpath("report.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(template).render(
        formula=printable(fit.formula),
        equation=summary.equation(fit),
        meanings=meanings(fit),
        coefficients=summary.shown_coefficients(fit),
        statistics=summary.statistics(fit),
        predictions=summary.prediction_table(fit, points),
        notes=all_notes(fit, points),
        findings=summary.findings(diagnosis) if diagnosis else [],
        diagnostics=summary.diagnostic_tables(diagnosis) if diagnosis else [],
        fit_plots=_images(figures.fit_panels(fit, sample, points)),
        diagnostic_plots=_images(figures.diagnostic_panels(fit, sample) if diagnosis else []),
        descent_plots=_images(figures.descent_panels(fit) if fit.descent else []),
        command="\n".join(map(printable, command.splitlines())),
        version=VERSION,
    )


def _images(panels: Sequence[figures.Panel]) -> list[tuple[str, str]]:
    """Each panel by itself, so that they stack on a phone: its title, and its SVG in base 64."""
    images, titles = [], list[str]()
    for panel in panels:

        def titled(ax: Axes, panel: figures.Panel = panel) -> None:
            panel(ax)
            titles.append(ax.get_title("left"))

        figures.write([titled], svg := io.BytesIO(), "svg", (5.6, 4.3) if len(panels) == 1 else (4.8, 3.7))
        images.append(base64.b64encode(svg.getvalue()).decode())
    return list(zip(titles, images, strict=True))


def command_for(fit: Fit, data: str | None, output: str, points: Sequence[Point], options: ReadOptions) -> str:
    """What makes the report again: a command if the data is a file, else Python."""
    spec, descent = fit.estimate.design.spec, fit.descent
    settings = {
        "weights": spec.weights,
        "errors": None if spec.errors.kind == "classical" else spec.errors.kind,
        "cluster": next(iter(spec.errors.clusters), None),
        "lags": spec.errors.lags,
        "level": None if fit.level == 0.95 else fit.level,
        **options,
    }
    steps: dict[str, object] = (
        {"learning_rate": descent.learning_rate, "max_steps": None if descent.converged else descent.steps}
        if descent
        else {}
    )
    settings, steps = ({name: value for name, value in each.items() if value is not None} for each in (settings, steps))
    is_stochastic = descent is not None and descent.method == "stochastic"
    if data and not spec.formula.is_positional:
        flags = settings | steps | ({"method": "sgd" if is_stochastic else "gd"} if descent else {})
        words = [word for name, value in flags.items() for word in (f"--{name.replace('_', '-')}", str(value))]
        at = [word for point in points for word in ("--at", ",".join(f"{k}={v}" for k, v in point.at.items()))]
        return shlex.join(["leastwise", "fit", data, fit.formula, *words, *at, "--report", output])
    arrays = ("weights", "cluster") if spec.formula.is_positional else ()
    arguments = [f"{name}={name if name in arrays else repr(value)}" for name, value in settings.items()]
    if descent:
        given = ", ".join(f"{name}={value!r}" for name, value in steps.items())
        arguments.append(f"method=lw.{'Stochastic' if is_stochastic else 'Gradient'}Descent({given})")
    call, rows = f"fit({fit.formula!r}, data", "data"
    if spec.formula.is_positional:
        call, rows = (
            "fit_xy(X, y" + ", intercept=False" * (not fit.estimate.design.intercept),
            "(X, y, weights)" if fit.estimate.design.spec.weights else "(X, y)",
        )
    where = f", at={[point.at for point in points]!r}" if points else ""
    return f"import leastwise as lw\nfit = lw.{', '.join([call, *arguments])})\nfit.report({rows}, {output!r}{where})"
