"""Fits in windows that move along the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import polars as pl

from leastwise.data.levels import literal_level
from leastwise.design.spec import column_name, column_names
from leastwise.errors import LeastwiseError
from leastwise.estimators.notes import data_notes
from leastwise.many import digest
from leastwise.many.counting import Noted
from leastwise.many.frames import free_name
from leastwise.many.held import HeldRows, hold
from leastwise.many.opening import open_rereadable
from leastwise.many.plain import notes_record, plain_row, term_records
from leastwise.many.sliding import WindowFits, slide
from leastwise.many.spans import Duration, RowCount, Spans, is_tied, length_of
from leastwise.opening import FitOptions
from leastwise.output.atomic import PathLike, replacing
from leastwise.output.frames import is_workbook, sheet_rows, write_frames, write_sheets
from leastwise.output.sheets import note_sheets
from leastwise.support.checks import check_whole
from leastwise.support.wording import counted, for_terminal, listed, number, printable, printable_note


def rolling(
    formula: str,
    data: Any,
    window: int | str,
    *,
    by: str | Sequence[str] | None = None,
    expanding: bool = False,
    min_rows: int | None = None,
    **options: Unpack[FitOptions],
) -> pl.DataFrame:
    """Fit a formula to every `window` consecutive rows, and return a polars frame with a row for each window.

    Rows are in the order of the column `time`, if that is given, and `window` may then be a span, such as "90d" or
    "6mo". Windows stay within the groups of `by` and within each `unit`. With `expanding`, each starts at the first
    row. One with fewer than `min_rows` usable rows has no fit; the default is half of a usual window's rows.
    The data and the other keywords are those of `fit`.
    `Windows.table` describes the columns, and `fit_windows` gives the notes and the plot too.
    """
    return fit_windows(formula, data, window, by=by, expanding=expanding, min_rows=min_rows, **options).table()


def fit_windows(
    formula: str,
    data: Any,
    window: int | str,
    *,
    by: str | Sequence[str] | None = None,
    expanding: bool = False,
    min_rows: int | None = None,
    **options: Unpack[FitOptions],
) -> "Windows":
    """As `rolling`, with the result as `Windows`."""
    time, unit = (column_name(options.get(name), name) for name in ("time", "unit"))
    length = length_of(window, time)
    check_whole("least number of rows in a window", min_rows, 1)
    if isinstance(length, RowCount) and not expanding and (min_rows or 0) > length.size:
        raise LeastwiseError(f"A window of {length} never has {min_rows:,}. Lower --min-rows, or use a longer window.")
    if options.get("smearing"):
        raise LeastwiseError("Windows report no smeared mean. Leave out that option.")
    if options.get("bootstrap"):
        raise LeastwiseError("Windows report no bootstrap. Leave out that option, or fit one window with --where.")
    rows, estimator = open_rereadable(formula, data, options, [*column_names(by, "by"), *column_names(unit, "unit")])
    held = hold(rows)
    designs, spans = rows.reader.designs(held.census), Spans.of(held, *length.bounds(held, time), expanding)
    least = int(min_rows or _least_rows(length, spans, len(designs[0].names)))
    fits = tuple(slide(held, spans, design, estimator, least) for design in designs)
    notes = (*data_notes(designs[0], held.census), *_order_notes(held, spans, time, length))
    return Windows(
        window if isinstance(window, str) else int(window),
        bool(expanding),
        least,
        *_places(held, spans, time),
        fits,
        estimator.keywords(),
        tuple(map(printable_note, notes)),
        rows.paths,
    )


def _least_rows(length: RowCount | Duration, spans: Spans, terms: int) -> int:
    """Nobody chose how many rows a span holds, so it must also have one to spare."""
    half = (spans.usual_rows + 1) // 2
    return half if isinstance(length, RowCount) else max(half, terms + 1)


def _order_notes(held: HeldRows, spans: Spans, time: str | None, length: RowCount | Duration) -> Iterator[str]:
    if short := len(held.edges) - 1 - int(np.count_nonzero(np.bincount(spans.groups))):
        if isinstance(length, RowCount):
            yield f"Left out {counted(short, 'group')} with fewer than {length}, too few for a full window."
        else:
            yield f"Left out {counted(short, 'group')} of less than {length}, too short for a full window."
    if time and isinstance(length, RowCount) and (ties := int(is_tied(held).sum())):
        yield (
            f"In {counted(ties, 'row')}, {time} is the same as in the row before, so these keep the order of "
            "the data. If it holds several series, tell them apart with --unit or --by."
        )


def _places(held: HeldRows, spans: Spans, time: str | None) -> tuple[dict[str, pl.Series], dict[str, pl.Series]]:
    """The columns that give each window's group, and its last row."""
    roster = held.roster
    groups = {name: cells[spans.groups] for name, cells in held.labels.columns.items()} if held.labels else {}
    ends = {"source": pl.Series(held.sources)[roster.sources[spans.ends]]} if len(held.sources) > 1 else {}
    ends["line"] = pl.Series(roster.lines[spans.ends])
    return groups, ({"time": _times(held, time)[spans.ends]} if time else {}) | ends


def _times(held: HeldRows, name: str) -> pl.Series:
    """As they were understood. A time with a zone is in UTC."""
    (high, *tails), kind = held.roster.times, held.census.kinds.get(name)
    if kind == "date":
        return pl.Series(high).cast(pl.Int32).cast(pl.Date)
    if kind == "datetime":
        seconds = np.floor(high)
        micro = seconds.astype(np.int64) * 10**6 + np.rint((high - seconds + sum(tails)) * 1e6).astype(np.int64)
        return pl.Series(micro).cast(pl.Datetime("us"))
    is_whole = np.abs(high).max() < 2**63 and all((part == np.rint(part)).all() for part in held.roster.times)
    return pl.Series(np.sum([part.astype(np.int64) for part in held.roster.times], axis=0) if is_whole else high)


@dataclass(frozen=True, eq=False, repr=False)
class Windows(Noted):
    """The fit of each full window, by group and then in order. What is undefined is NaN, and `notes` counts it."""

    window: int | str
    expanding: bool
    min_rows: int
    _groups: dict[str, pl.Series]
    _ends: dict[str, pl.Series]
    _responses: tuple[WindowFits, ...]  # one for each response
    _settings: dict[str, Any]  # the estimator's
    _notes: tuple[str, ...]
    _inputs: tuple[str, ...]  # files that it was made from, which it will not write over

    def __len__(self) -> int:
        return len(self._ends["line"])

    @property
    def names(self) -> list[str]:
        """The design's columns, intercept first."""
        return list(self._responses[0].design.names)

    @property
    def n_undefined(self) -> int:
        """The number of fits that lack some estimate or all: their rows are too few, or their columns dependent."""
        return sum(int(fits.estimates.is_incomplete.sum()) for fits in self._responses)

    @property
    def _all_notes(self) -> list[str]:
        own = [
            [
                *fits.cautions.sentences(len(self), "window", self._title),
                *self._undefined_notes(fits),
                *digest.baseline_note(fits.rebased, "window"),
            ]
            for fits in self._responses
        ]
        return [*self._notes, *digest.for_each_response([fits.design for fits in self._responses], own)]

    def _undefined_notes(self, fits: WindowFits) -> Iterator[str]:
        sizes = fits.estimates.n
        enough = np.where(sizes >= self.min_rows, sizes, 0)
        yield from digest.undefined_notes(replace(fits.estimates, n=enough), "window", self._title, fits.has_fit)
        if (enough < sizes).any():
            yield f"A window needs {self.min_rows:,} usable rows for a fit. --min-rows (min_rows= in Python) sets that."

    def _title(self, window: int) -> str:
        end = (
            literal_level(self._ends["time"][window]) if "time" in self._ends else f"line {self._ends['line'][window]}"
        )
        return printable(", ".join([*(literal_level(cells[window]) for cells in self._groups.values()), f"to {end}"]))

    def table(self) -> pl.DataFrame:
        """A row for each window; with several responses, those of each in turn.

        It has the group; the time and `line` of the window's last row; `n`; each term's estimate under its own name,
        and its standard error as `NAME_stderr`; `sigma`, `r2` and any `cv_rmse`; and the window's `prediction` for the
        next row, with what was `observed` there.
        Another column that has a term's name gets the prefix `window_`.
        """
        return pl.concat(map(self._frame, self._responses), rechunk=False)

    def save_table(self, path: PathLike) -> None:
        """Write `table` as .csv, .tsv or .parquet; or as .xlsx, with a sheet of the notes."""
        if is_workbook(path):
            sheets = {"Table": sheet_rows([self.table()]), **note_sheets(self.notes, self.cautions)}
            write_sheets(sheets, path, self._inputs)
        else:
            write_frames([self.table()], path, self._inputs)

    def _frame(self, fits: WindowFits) -> pl.DataFrame:
        estimates, time = fits.estimates, fits.design.spec.time
        before: list[tuple[str, Any]] = [*self._groups.items(), *self._response(fits).items()]
        before += [((time or name) if name == "time" else name, cells) for name, cells in self._ends.items()]
        after = [(f"{name}_stderr", values) for name, values in zip(self.names, estimates.stderr, strict=True)]
        after += [
            *estimates.statistics().items(),
            ("prediction", fits.predictions),
            ("observed", fits.observed),
        ]
        columns: dict[str, Any] = {}
        for name, values in [*before, ("n", estimates.n)]:
            columns[free_name(name, [*columns, *self.names], "window_")] = values
        for name, values in [*zip(self.names, estimates.coef, strict=True), *after]:
            columns[free_name(name, list(columns), "window_")] = values
        return pl.DataFrame(columns)

    def _response(self, fits: WindowFits) -> dict[str, pl.Series]:
        return {"response": pl.repeat(fits.design.response, len(self), eager=True)} if len(self._responses) > 1 else {}

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        windows = [record for fits in self._responses for record in self._records(fits)]
        return {"windows": windows, "n_undefined": self.n_undefined, **notes_record(self._settings, self._all_notes)}

    def _records(self, fits: WindowFits) -> Iterator[dict[str, Any]]:
        estimates = fits.estimates
        scalars = {"n": estimates.n, **estimates.statistics()}
        scalars |= {"prediction": fits.predictions, "observed": fits.observed}
        rows = pl.DataFrame({**self._response(fits), **self._ends, **scalars}).iter_rows(named=True)
        groups = pl.DataFrame(self._groups).iter_rows(named=True)
        for row, terms in zip(rows, term_records(estimates, self.names, fits.design.spec.level), strict=True):
            yield ({"by": plain_row(next(groups))} if self._groups else {}) | plain_row(row) | {"terms": terms}

    def summary(self) -> str:
        """The digest that `print(windows)` shows."""
        return self._digest().text()

    def __repr__(self) -> str:
        return for_terminal(self.summary())

    def _repr_html_(self) -> str:
        return self._digest().html()

    def _digest(self) -> digest.Digest:
        spec, tables = self._responses[0].design.spec, []
        extent = f"{counted(len(self), 'window')} of {length_of(self.window, spec.time)}"
        if self.expanding:
            extent += " or more"
        if spec.by:
            extent += f", by {listed(spec.by)}"
        if spec.time:
            extent += f", in the order of {spec.time}"
        lines = digest.heading([fits.design for fits in self._responses], extent, self._settings)
        for fits in self._responses[: digest.RESPONSES_SHOWN]:
            last = [(self._title(k), fits.estimates, k) for k in range(max(len(self) - 5, 0), len(self))]
            tables.append(digest.for_response(digest.spread_table(fits.design, fits.estimates), fits.design))
            tables.append(digest.fits_table("last windows", self.names, last, len(last)))
            if len(errors := (misses := fits.observed - fits.predictions)[~np.isnan(misses)]):
                rmse = number(float(np.hypot.reduce(errors) / np.sqrt(len(errors))))
                lines.append(
                    printable(
                        f"One step ahead, {fits.design.response} has RMSE {rmse} over {counted(len(errors), 'row')}"
                    )
                )
        return digest.Digest(lines, tables, self._all_notes)

    def plot(self, ax: Any = None, *, terms: Sequence[str] | None = None) -> Any:
        """Each of `terms` over time with its interval, a line for each group. By default, the first twelve."""
        from leastwise.output.plots import figures

        return figures.on_axes(self._panels(terms), ax)

    def save_plot(self, path: PathLike, *, terms: Sequence[str] | None = None) -> None:
        """Write `plot` as PNG, SVG or PDF."""
        from leastwise.output.plots import figures

        image_format = figures.format_of(path)
        with replacing(path, self._inputs) as file:
            figures.write(self._panels(terms), file, image_format)

    def report(self, path: PathLike, *, command: str = "") -> None:
        """Write one HTML file with the plot and the digest, and any `command` that makes it again."""
        title = f"{listed([fits.design.response for fits in self._responses], 3)}, window by window"
        self._digest().write_page(title, [], self._panels(None), command, path, self._inputs)

    def _panels(self, terms: Sequence[str] | None) -> list[Any]:
        from leastwise.many.plots import MOST_PANELS, path_plot, term_positions

        chosen = [(fits, term) for fits in self._responses for term in term_positions(self.names, terms)]
        return [
            partial(path_plot, fits=fits, term=term, groups=self._groups, ends=self._ends)
            for fits, term in chosen[:MOST_PANELS]
        ]
