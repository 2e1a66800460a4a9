"""What the command can ask of a fit, beyond its summary."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple, cast

from leastwise.data.options import ReadOptions
from leastwise.data.source import Source, source
from leastwise.design.new_data import rows_observed
from leastwise.inference.after.answer import Answer
from leastwise.output.answers import answer_frame, answer_notes, answer_records, answer_tables
from leastwise.output.atomic import replacing
from leastwise.prediction.settings import held
from leastwise.result import Fit
from leastwise.support.tables import Table
from leastwise.support.wording import number, p_value

_SPELLING = ("date_format", "decimal", "first_year")


class Section(NamedTuple):
    record: dict[str, Any]  # further keys of the JSON
    text: str  # a further section of the summary
    notes: tuple[str, ...] = ()


def answers(given: Namespace, fit: Fit, data: Source | None) -> Iterator[Section]:
    """There is no `data` for a saved model. Also writes the effect's plot, and the table that `show` is asked for."""
    if given.test:
        yield _tests(given, fit)
    hold = held(fit.estimate.design, given.hold, _options(given, _SPELLING), bool(given.invert or given.forecast))
    if found := list(_asked(given, fit, data, hold)):
        text = "\n\n".join(table.text() for table in answer_tables(found, fit.level))
        yield Section(answer_records(found), text, tuple(answer_notes(found)))
    if given.effect or (data is None and given.output):
        _write(given, fit, found, hold, _inputs(given, data))


def _tests(given: Namespace, fit: Fit) -> Section:
    tests = [fit.test(statement) for statement in given.test]
    rows = [
        [
            t.hypothesis,
            *(number(v) if t.df == 1 else "" for v in (t.estimate, t.stderr)),
            number(t.f, 4),
            str(t.df),
            p_value(t.p),
        ]
        for t in tests
    ]
    table = Table(["hypothesis", "difference", "std. error", "F", "df", "p"], rows)
    return Section({"tests": list(map(asdict, tests))}, table.text())


def _asked(given: Namespace, fit: Fit, data: Source | None, hold: dict[str, Any]) -> Iterator[Answer]:
    estimate, design = fit.estimate, fit.estimate.design
    # Those that say where a fit's table lies, such as its sheet, are not for another file.
    options = _options(given, (*_SPELLING, "encoding", "missing") if data else tuple(ReadOptions.__annotations__))
    if given.means is not None:
        from leastwise.inference.after.means import Means

        means = Means(estimate, given.means, None, hold, fit.level)
        yield from (means.means(), means.contrasts(given.adjust or "tukey"))
    if given.slopes:
        from leastwise.inference.after.slopes import slopes

        yield slopes(estimate, rows_observed(design, data or source(given.slopes, **options), {}), fit.level)
    if given.combine:
        from leastwise.inference.after.nonlinear import functions

        yield functions(estimate, given.combine, fit.level)
    if given.invert:
        from leastwise.inference.after import inverse, readings

        if isinstance(path := given.invert[0], str):
            read = readings.from_table(design, path, given.sample, hold, options)
        else:
            read = readings.from_replicates(given.invert)
        yield inverse.invert(estimate, read, hold, fit.level)
    if given.forecast is not None:
        from leastwise.inference.after.forecast import forecast

        yield forecast(estimate, given.forecast, hold, fit.level)


def _write(given: Namespace, fit: Fit, found: list[Answer], hold: dict[str, Any], inputs: tuple[str, ...]) -> None:
    if given.effect:
        from leastwise.output.plots import effect, figures

        image_format = figures.format_of(given.plot)
        panels = effect.effect_panels(fit.estimate, given.effect, None, hold, fit.level)
        with replacing(given.plot, inputs) as file:
            figures.write(panels, file, image_format)
    if given.command == "show" and given.output:
        from leastwise.output.frames import write_frames

        write_frames([answer_frame(found[0])], given.output, inputs)


def _inputs(given: Namespace, data: Source | None) -> tuple[str, ...]:
    others = (path for name in (given.slopes, *given.invert) if isinstance(name, str) for path in source(name).paths)
    return (*(data.paths if data else [given.model]), *others)


def _options(given: Namespace, names: tuple[str, ...]) -> ReadOptions:
    return cast(ReadOptions, {name: getattr(given, name) for name in names if name in given})
