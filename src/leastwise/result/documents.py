"""Writes a fit with the answers to its questions. Python's methods and the command both come here."""

from collections.abc import Sequence

from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.inference.result import Result
from leastwise.output import record
from leastwise.output.atomic import PathLike, replacing
from leastwise.output.topics import Topic, of_diagnosis
from leastwise.result.request import Request


def check_room(path: PathLike, request: Request) -> None:
    """Python would show the answers nowhere else."""
    from leastwise.output.frames import is_workbook

    if not is_workbook(path) and request.questions():
        raise LeastwiseError(
            "Only a workbook has room for answers beside the coefficients. End the name in .xlsx, or write an answer's "
            'own frame, as in fit.forecast(12).write_csv("forecast.csv").'
        )


def write_table(fit: Result, topics: Sequence[Topic], path: PathLike, inputs: tuple[str, ...]) -> None:
    import polars as pl

    from leastwise.output.frames import is_workbook, write_frames, write_sheets
    from leastwise.output.sheets import fit_sheets

    if is_workbook(path):
        write_sheets(fit_sheets(fit, topics), path, inputs)
    else:
        write_frames([pl.DataFrame(record.term_columns(fit))], path, inputs)


def write_plot(
    fit: Result, topics: Sequence[Topic], rows: Rows, path: PathLike, inputs: tuple[str, ...], seed: int
) -> None:
    """The picture of the fit stands in if the questions have none of their own."""
    from leastwise.output.plots import figures
    from leastwise.output.plots.sample import draw_sample

    image_format = figures.format_of(path)
    with replacing(path, (*inputs, *rows.paths)) as file:
        sample = draw_sample(fit.estimate, rows, seed)
        panels = [panel for topic in topics if topic.name != "diagnose" for panel in topic.draw(sample)]
        panels = panels or figures.fit_panels(fit, sample, ())
        panels += figures.descent_panels(fit) if fit.descent else []
        panels += [panel for topic in topics if topic.name == "diagnose" for panel in topic.draw(sample)]
        figures.write(panels, file, image_format)


def write_report(
    fit: Result, topics: Sequence[Topic], rows: Rows, path: PathLike, inputs: tuple[str, ...], seed: int, command: str
) -> None:
    from leastwise.inference import diagnostics
    from leastwise.output.plots.sample import draw_sample
    from leastwise.output.report import report_html

    with replacing(path, (*inputs, *rows.paths)) as file:
        unasked = []
        if fit.estimate.offers("diagnostics") and all(topic.name != "diagnose" for topic in topics):
            unasked.append(of_diagnosis(fit, diagnostics.diagnose(fit.estimate, rows)))
        file.write(report_html(fit, rows, draw_sample(fit.estimate, rows, seed), topics, unasked, command).encode())
