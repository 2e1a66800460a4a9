"""What the command can ask of a fit, beyond its summary."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from leastwise.data.options import ReadOptions
from leastwise.data.source import Source, source
from leastwise.design.new_data import rows_observed
from leastwise.inference.after.answer import Answer
from leastwise.inference.bootstrap import p_text
from leastwise.output.answers import answer_frame, answer_notes, answer_records, answer_tables
from leastwise.output.atomic import replacing
from leastwise.prediction.settings import held
from leastwise.result import Fit
from leastwise.support.tables import Table
from leastwise.support.wording import number, p_value

if TYPE_CHECKING:
    import polars as pl

_UNSET: tuple[Any, ...] = (None, False, [])
_SPELLING = ("date_format", "decimal", "first_year")


class Section(NamedTuple):
    record: dict[str, Any]  # further keys of the JSON
    text: str  # a further section of the summary
    notes: tuple[str, ...] = ()
    table: Answer | None = None  # for --output


Question = Callable[[Fit, Any], Section]  # takes the fit, and the rows for --slopes, --backtest or --diagnose


def questions(given: Namespace) -> list[Question]:
    tables = {"means": _means, "slopes": _slopes, "combine": _combine, "invert": _invert}
    tables |= {"forecast": _forecast, "backtest": _backtest}
    asked: list[Question] = [partial(_tests, given)] if given.test else []
    return asked + [partial(_tabled, ask, given) for name, ask in tables.items() if getattr(given, name) not in _UNSET]


def rows_asked_about(given: Namespace, data: Source | None) -> Source | None:
    """There is no `data` for a saved model, so --slopes names a file."""
    return source(given.slopes, **_file_options(given)) if data is None and given.slopes else data


def answers(given: Namespace, fit: Fit, data: Source | None) -> list[Section]:
    """Also writes the effect's plot, and the table that `show` is asked for."""
    rows = rows_asked_about(given, data)
    found = [question(fit, rows) for question in questions(given)]
    if given.effect:
        from leastwise.output.plots import effect, figures

        image_format = figures.format_of(given.plot)
        panels = effect.effect_panels(fit.estimate, given.effect, None, _held(given, fit), fit.level)
        with replacing(given.plot, files_read(given, data)) as file:
            figures.write(panels, file, image_format)
    if data is None and given.output:
        from leastwise.output.frames import write_frames

        write_frames([section_frame(found[-1])], given.output, files_read(given, data))
    return found


def section_frame(section: Section) -> "pl.DataFrame":
    assert section.table
    return answer_frame(section.table)


def _tests(given: Namespace, fit: Fit, rows: Any) -> Section:
    tests = [fit.test(statement) for statement in given.test]
    cells = [
        [
            t.hypothesis,
            *(number(v) if t.df == 1 else "" for v in (t.estimate, t.stderr)),
            number(t.f, 4),
            str(t.df),
            p_value(t.p),
        ]
        for t in tests
    ]
    header = ["hypothesis", "difference", "std. error", "F", "df", "p"]
    if drawn := [p_text(t.p_bootstrap, fit.estimate.design.spec) for t in tests if t.p_bootstrap is not None]:
        header, cells = [*header, "bootstrap p"], [[*row, p] for row, p in zip(cells, drawn, strict=True)]
    records = [{key: value for key, value in asdict(t).items() if value is not None} for t in tests]
    return Section({"tests": records}, Table(header, cells).text())


def _tabled(ask: Callable[[Namespace, Fit, Any], list[Answer]], given: Namespace, fit: Fit, rows: Any) -> Section:
    found = ask(given, fit, rows)
    text = "\n\n".join(table.text() for table in answer_tables(found, fit.level))
    return Section(answer_records(found), text, tuple(answer_notes(found)), found[0])


def _means(given: Namespace, fit: Fit, rows: Any) -> list[Answer]:
    from leastwise.inference.after.means import Means

    means = Means(fit.estimate, given.means, None, _held(given, fit), fit.level, given.weighted)
    return [means.means(), means.contrasts(given.adjust or "tukey")]


def _slopes(given: Namespace, fit: Fit, rows: Any) -> list[Answer]:
    from leastwise.inference.after.slopes import slopes

    return [slopes(fit.estimate, rows_observed(fit.estimate.design, rows, {}), fit.level, given.weighted)]


def _combine(given: Namespace, fit: Fit, rows: Any) -> list[Answer]:
    from leastwise.inference.after.nonlinear import functions

    return [functions(fit.estimate, given.combine, fit.level)]


def _invert(given: Namespace, fit: Fit, rows: Any) -> list[Answer]:
    from leastwise.inference.after import inverse, readings

    hold = _held(given, fit)
    if isinstance(path := given.invert[0], str):
        read = readings.from_table(fit.estimate.design, path, given.sample, hold, _file_options(given))
    else:
        read = readings.from_replicates(given.invert)
    return [inverse.invert(fit.estimate, read, hold, fit.level)]


def _forecast(given: Namespace, fit: Fit, rows: Any) -> list[Answer]:
    from leastwise.inference.after.forecast import forecast

    return [forecast(fit.estimate, given.forecast, _held(given, fit), fit.level, _file_options(given))]


def _backtest(given: Namespace, fit: Fit, rows: Any) -> list[Answer]:
    from leastwise.backtesting import backtest_answer

    steps = len(_forecast(given, fit, rows)[0].labels) if isinstance(given.forecast, str) else given.forecast
    return [backtest_answer(fit, rows, steps, fit.level, {})]


def _held(given: Namespace, fit: Fit) -> dict[str, Any]:
    return held(fit.estimate.design, given.hold, spelling(given), bool(given.invert or given.forecast))


def spelling(given: Namespace) -> ReadOptions:
    return _options(given, _SPELLING)


def _file_options(given: Namespace) -> ReadOptions:
    """Those that say where a fit's table lies, such as its sheet, are not for another file."""
    is_fit = given.command == "fit"
    return _options(given, (*_SPELLING, "encoding", "missing") if is_fit else tuple(ReadOptions.__annotations__))


def files_read(given: Namespace, data: Source | None) -> tuple[str, ...]:
    names = (given.slopes, given.forecast, *given.invert)
    others = (path for name in names if isinstance(name, str) for path in source(name).paths)
    return (*(data.paths if data else [given.model]), *others)


def _options(given: Namespace, names: tuple[str, ...]) -> ReadOptions:
    return cast(ReadOptions, {name: getattr(given, name) for name in names if name in given})
