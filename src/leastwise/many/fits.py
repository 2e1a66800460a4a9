"""A fit for each group or response, with everything that a user can ask of them together."""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

import numpy as np

from leastwise.data.options import ReadOptions, check_options
from leastwise.data.source import Source, source
from leastwise.design.spec import column_names
from leastwise.errors import LeastwiseError
from leastwise.estimators.notes import data_notes
from leastwise.many.counting import cautions_among
from leastwise.many.group_fits import GroupFits
from leastwise.many.predicting import At, GroupPredictor, residuals_of
from leastwise.many.questions import GroupQuestions, Replies
from leastwise.opening import FitOptions
from leastwise.output.atomic import PathLike, replacing
from leastwise.prediction.back import BackTransform
from leastwise.prediction.points import Point
from leastwise.prediction.predictor import Interval
from leastwise.result import Fit
from leastwise.result.documents import check_room
from leastwise.result.request import AskedOptions, Request
from leastwise.support import limits
from leastwise.support.arrays import Floats
from leastwise.support.checks import check_level
from leastwise.support.wording import for_terminal, listed, printable, printable_note, quoted, suggestion

if TYPE_CHECKING:
    import polars as pl

    from leastwise.many.digest import Digest
    from leastwise.many.documents import Answered
    from leastwise.many.labels import Labels
    from leastwise.output.plots.figures import Panel
    from leastwise.output.scored import Scored

_SUGGESTED_FROM = 2000


class NoSuchFit(LeastwiseError, KeyError):
    """A key that names no fit."""

    __str__ = LeastwiseError.__str__  # KeyError's would quote the message


def fit_by(formula: str, data: Any, by: str | Sequence[str], **options: Unpack[FitOptions]) -> "Fits":
    """Fit a formula to each group of rows that share their values of `by`, which is one column or several.

    The rows may be in any order. The data and the keywords are those of `fit`.
    """
    from leastwise.many.grouped import fit_groups
    from leastwise.many.opening import open_rereadable

    if not column_names(by, "by"):
        raise LeastwiseError("by= names no column. Give the column that tells the groups apart, or use lw.fit.")
    rows, estimator = open_rereadable(formula, data, options, by)
    census, labels, responses = fit_groups(rows, estimator)
    return Fits(
        labels, tuple(responses), tuple(map(printable_note, data_notes(responses[0].design, census))), rows.paths
    )


@dataclass(frozen=True, eq=False, repr=False)
class Fits(GroupQuestions, Mapping[Any, Fit]):
    """Fits by group, by response or by both, in the order of the levels. It is immutable.

    `fits[key]` is a whole `Fit`. A key is the group's value, or a tuple of them; with several responses, the
    response's name comes last. A group that could not be fitted is in `failures` and the tables, but is not a key.
    """

    _labels: "Labels | None"
    _responses: tuple[GroupFits, ...]
    _notes: tuple[str, ...]
    _inputs: tuple[str, ...] = ()  # files that it was made from, which it will not write over

    __eq__, __hash__ = object.__eq__, object.__hash__  # a Mapping's would make every fit

    @classmethod
    def of_responses(cls, fits: Sequence[Fit]) -> "Fits":
        """From fits of several responses to the same columns."""
        return cls(None, tuple(map(GroupFits.of_one, fits)), (), fits[0]._inputs)

    # One fit

    def __getitem__(self, key: Any) -> Fit:
        group, grouped = self._find(key)
        if isinstance(fit := grouped.member(group, self._inputs), str):
            raise NoSuchFit(f"There is no fit for {quoted(key)}. {fit}")
        return fit

    def __iter__(self) -> Iterator[Any]:
        every = map(self._members.locate, range(len(self._members)))
        return (self._key(group, grouped) for group, grouped in every if grouped.has_fit[group])

    def __len__(self) -> int:
        return sum(int(grouped.has_fit.sum()) for grouped in self._responses)

    def _key(self, group: int, grouped: GroupFits) -> Any:
        key = self._labels.values(group) if self._labels else ()
        if len(self._responses) > 1:
            key += (grouped.design.response,)
        return key if len(key) > 1 else key[0]

    def _find(self, key: Any) -> tuple[int, GroupFits]:
        values, grouped = list(key) if isinstance(key, tuple) else [key], self._responses[0]
        parts = [*self.by, "the response"] if len(self._responses) > 1 else self.by
        if len(values) != len(parts):
            raise NoSuchFit(
                f"A key has one value for {listed([printable(part) for part in parts])}, unlike {quoted(key)}."
            )
        if len(self._responses) > 1:
            grouped = self._of_response(values.pop())
        group = self._labels.find(values) if self._labels else 0
        if group is None:
            assert self._labels
            known = (", ".join(map(str, self._labels.values(k))) for k in range(min(self.n_groups, _SUGGESTED_FROM)))
            asked = ", ".join(map(str, values))
            raise NoSuchFit(f"There is no group {quoted(asked)}. {suggestion(asked, known, 'groups')}")
        return group, grouped

    def _of_response(self, response: Any) -> GroupFits:
        if isinstance(response, numbers.Integral) and -len(self._responses) <= int(response) < len(self._responses):
            return self._responses[int(response)]
        if response not in self.responses:
            raise NoSuchFit(
                f"There is no response {quoted(response)}. {suggestion(str(response), self.responses, 'responses')}"
            )
        return self._responses[self.responses.index(response)]

    # What was fitted

    @property
    def by(self) -> list[str]:
        """The columns that tell the groups apart."""
        return list(self._responses[0].design.spec.by)

    @property
    def responses(self) -> list[str]:
        """Their names, in order."""
        return [grouped.design.response for grouped in self._responses]

    @property
    def names(self) -> list[str]:
        """The design's columns, intercept first, in the order of `coef`."""
        return list(self._responses[0].design.names)

    @property
    def level(self) -> float:
        """The level of the intervals, unless another is asked for."""
        return self._responses[0].design.spec.level

    @property
    def n_groups(self) -> int:
        """The number of groups, whether or not they could be fitted."""
        return len(self._responses[0].estimates.n)

    @property
    def n_undefined(self) -> int:
        """The number of fits that lack some estimate or all: their rows are too few, or their columns dependent."""
        return sum(int(grouped.estimates.is_incomplete.sum()) for grouped in self._responses)

    @property
    def failures(self) -> dict[Any, str]:
        """The keys that have no fit at all, each with the reason."""
        failed = ((int(group), grouped) for grouped in self._responses for group in np.flatnonzero(~grouped.has_fit))
        return {self._key(group, grouped): str(grouped.member(group)) for group, grouped in failed}

    @property
    def notes(self) -> list[str]:
        """Sentences on what was done with the data, and on the groups where something is undefined."""
        return list(map(str, self._all_notes))

    @property
    def cautions(self) -> list[str]:
        """Those of the notes that undermine some fits, each with how many and the first of them."""
        return list(map(str, cautions_among(self._all_notes)))

    @cached_property
    def _all_notes(self) -> list[str]:
        from leastwise.many.digest import group_notes

        return [*self._notes, *group_notes(self._labels, self._responses)]

    # Estimates

    @cached_property
    def coef(self) -> Floats:
        """The estimates, with a row for each row of `statistics()`; NaN where undefined."""
        return self._by_fit([grouped.estimates.coef for grouped in self._responses])

    @cached_property
    def stderr(self) -> Floats:
        """Their standard errors."""
        return self._by_fit([grouped.estimates.stderr for grouped in self._responses])

    def conf_int(self, level: float | None = None) -> Floats:
        """Their intervals, as fits × terms × (low, high)."""
        level = self.level if level is None else check_level(level)
        columns = [grouped.estimates.term_columns(level) for grouped in self._responses]
        return np.stack([self._by_fit([each[end] for each in columns]) for end in ("low", "high")], axis=-1)

    def _by_fit(self, values: list[Floats]) -> Floats:
        stacked = np.stack([each.T for each in values], axis=1).reshape(-1, len(self.names))
        stacked.flags.writeable = False
        return stacked

    def table(self, level: float | None = None) -> "pl.DataFrame":
        """Every fit's coefficient table, with its key and its number of rows, as one polars frame."""
        from leastwise.many.frames import fit_frame

        level = self.level if level is None else level
        return fit_frame(self._labels, self._responses, lambda fits: fits.term_columns(level) | {"n": fits.n}, True)

    def statistics(self) -> "pl.DataFrame":
        """A row for each fit, with its key, `n`, `df_resid`, `sigma`, `r2` and, if cross-validated, `cv_rmse`."""
        from leastwise.many.frames import fit_frame

        return fit_frame(
            self._labels,
            self._responses,
            lambda fits: {"n": fits.n, "df_resid": fits.df_resid} | fits.statistics(),
            False,
        )

    def save_table(self, path: PathLike, *, data: Any = None, **asked: Unpack[AskedOptions]) -> None:
        """Write `table` as .csv, .tsv or .parquet; or as .xlsx, after every fit's answers as for `Fit.save_table`."""
        check_room(path, Request.split(asked)[0])
        answered, _, inputs = self._ask(data, asked, every_fit=True)
        self._write_table(answered, path, inputs)

    def _ask(self, data: Any, asked: AskedOptions, every_fit: bool = False) -> tuple["Answered", Any, tuple[str, ...]]:
        """With the data, opened so that it can be read again, and the files that must not be written over."""
        from leastwise.many.digest import FITS_SHOWN
        from leastwise.many.documents import ask_each

        request, options = Request.split(asked)
        check_options(options)
        if data is not None and not (self._responses[0].design.formula.is_positional and isinstance(data, tuple)):
            data = source(data, reread=bool(request.asked), **options)
        inputs = (*self._inputs, *request.paths, *(data.paths if isinstance(data, Source) else ()))
        return ask_each(self._members, request, data, None if every_fit else FITS_SHOWN), data, inputs

    def _write_table(self, answered: "Answered", path: PathLike, inputs: tuple[str, ...]) -> None:
        from leastwise.many.documents import workbook
        from leastwise.output.frames import is_workbook, write_frames, write_sheets

        if is_workbook(path):
            frames = {"Table": self.table(), "Statistics": self.statistics()}
            write_sheets(workbook(answered, frames, self._all_notes), path, inputs)
        else:
            write_frames([self.table()], path, inputs)

    # Summaries

    def summary(self, at: At = (), **options: Unpack[ReadOptions]) -> str:
        """The digest that `print(fits)` shows, with each fit's predictions at any points added."""
        return self._digest(at, options).text()

    def __repr__(self) -> str:
        return for_terminal(self.summary())

    def _repr_html_(self) -> str:
        return self._digest((), {}).html()

    def _digest(self, at: At, options: ReadOptions, more_notes: Sequence[str] = ()) -> "Digest":
        from leastwise.many.digest import FITS_SHOWN, groups_digest

        points, notes = self._points(at, options, FITS_SHOWN)
        return groups_digest(self._members, [*notes, *more_notes], points)

    def _points(self, at: At, options: ReadOptions, most: int | None) -> tuple[list[Replies[Point]], list[str]]:
        """The predictions at each point, and all the notes with theirs added."""

        def predict(values: Mapping[str, Any], member: int, fit: Fit) -> Point:
            return fit.at(values, **options)

        wanted = [at] if isinstance(at, Mapping) else at
        points = [self._members.ask(partial(predict, values), lambda point: point.notes, most) for values in wanted]
        return points, [*self._all_notes, *dict.fromkeys(note for each in points for note in each.notes)]

    def to_dict(self, at: At = (), **options: Unpack[ReadOptions]) -> dict[str, Any]:
        """What `--json` prints. It makes every fit in turn, so for many groups `table` is far quicker."""
        from leastwise.many.plain import fit_records, notes_record

        points, notes = self._points(at, options, None)
        return {
            "groups" if self._labels else "responses": list(fit_records(self._members, points)),
            "n_undefined": self.n_undefined,
            **notes_record(self._responses[0].settings, notes),
        }

    def save(self, path: PathLike) -> None:
        """Write the fits as JSON, for `lw.load` and the command. It holds moments, and no rows."""
        from leastwise.many.saving import fits_content
        from leastwise.output.saving import document_text

        text = document_text(fits_content(self._labels, self._responses, self._notes))
        if len(text) > limits.MODEL_BYTES:
            raise LeastwiseError(
                f"These fits are larger than a saved model can be ({limits.MODEL_BYTES >> 30} GB). Write their table "
                "with --output, or fit and save some groups at a time with --where."
            )
        with replacing(path, self._inputs) as file:
            file.write(text.encode())

    # Prediction

    def predict(self, data: Any, *, back: str | None = None, **options: Unpack[ReadOptions]) -> Floats:
        """As `Fit.predict`, by each row's own group; with several responses, a column for each."""
        return self._predictions(None, back, data, options)[..., 0]

    def predict_interval(
        self,
        data: Any,
        kind: str = "prediction",
        level: float | None = None,
        *,
        weight: float | None = None,
        back: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Floats:
        """As `predict`, with a last axis of (low, high). The arguments are those of `Fit.predict_interval`."""
        if weight is not None and (np.ndim(weight) or kind == "confidence"):
            raise LeastwiseError("weight= is one number, for prediction intervals. Give each row's own in the data.")
        return self._predictions(self._interval(kind, level, weight), back, data, options)[..., 1:]

    def residuals(self, data: Any, **options: Unpack[ReadOptions]) -> Floats:
        """As `Fit.residuals`, by each row's own group; with several responses, a column for each."""
        each = [residuals_of(self._labels, grouped, rows) for grouped, rows in self._members.observed(data, options)]
        return np.column_stack(each) if len(each) > 1 else each[0]

    def _interval(self, kind: str, level: float | None, weight: float | None = None) -> Interval:
        return Interval(kind, self.level if level is None else level, weight)

    def _predictions(self, interval: Interval | None, back: str | None, data: Any, options: ReadOptions) -> Floats:
        if back not in (None, "median"):
            raise LeastwiseError(
                f"Here back is 'median', not {quoted(back)}. For the mean, use one fit or write_predictions."
            )
        predict = GroupPredictor(self._labels, self._responses, interval)
        each = np.split(predict.over(predict.rows(data, options)), len(self._responses))
        if back:
            each = [
                BackTransform.required(f.design.spec)(values) for f, values in zip(self._responses, each, strict=True)
            ]
        return np.stack([values.T for values in each], axis=1) if len(each) > 1 else each[0].T

    def write_predictions(
        self,
        data: Any,
        output: PathLike | BinaryIO,
        interval: str | None = None,
        level: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> "Scored":
        """Stream every row of `data`, with its predictions, to a CSV, Parquet or xlsx path, or to a binary file."""
        from leastwise.output.scored import write_scored

        wanted = None if interval is None else self._interval(interval, level)
        predict = GroupPredictor(self._labels, self._responses, wanted, back=True)
        return write_scored(predict, predict.rows(data, options, whole_rows=True), output, self._inputs)

    # Pictures

    def plot(
        self,
        data: Any,
        ax: Any = None,
        *,
        keys: Sequence[Any] | None = None,
        seed: int = 0,
        **options: Unpack[ReadOptions],
    ) -> Any:
        """Small multiples: `Fit.plot` for each of `keys`, or for the first twelve fits."""
        from leastwise.output.plots import figures

        return figures.on_axes(self._panels(data, keys, seed, options), ax)

    def save_plot(
        self,
        data: Any,
        path: PathLike,
        *,
        keys: Sequence[Any] | None = None,
        seed: int = 0,
        **asked: Unpack[AskedOptions],
    ) -> None:
        """Write `plot`, or the pictures of the first fits' answers to a question, as PNG, SVG or PDF."""
        answered, data, inputs = self._ask(data, asked)
        if answered and keys is not None:
            raise LeastwiseError("keys= is for the picture of the fits. For one's answer, use fits[key].save_plot.")
        self._write_plot(answered, data, keys, path, inputs, seed)

    def _write_plot(
        self,
        answered: "Answered",
        data: Any,
        keys: Sequence[Any] | None,
        path: PathLike,
        inputs: tuple[str, ...],
        seed: int,
    ) -> None:
        from leastwise.many.documents import Showing
        from leastwise.many.plots import size_for
        from leastwise.output.plots import figures

        image_format, showing = figures.format_of(path), Showing(self._members, answered, data, seed)
        panels = [panel for name in answered for panel in showing.panels(name)]
        panels = panels or self._panels(data, keys, seed, {})
        with replacing(path, inputs) as file:
            figures.write(panels, file, image_format, size_for(len(panels)))

    def report(
        self, data: Any, path: PathLike, *, seed: int = 0, command: str = "", **asked: Unpack[AskedOptions]
    ) -> None:
        """Write one HTML file: the first fits' answers as for `Fit.report`, the plot, the digest and any `command`."""
        answered, data, inputs = self._ask(data, asked)
        self._write_report(answered, data, path, inputs, seed, command)

    def _write_report(
        self, answered: "Answered", data: Any, path: PathLike, inputs: tuple[str, ...], seed: int, command: str
    ) -> None:
        from leastwise.many.documents import Showing, notes_on

        asked = Showing(self._members, answered, data, seed).sections()
        panels = [] if any(section.panels for section in asked) else self._panels(data, None, seed, {})
        title = listed(self.responses, 3) + (f" by {listed(self.by)}" if self.by else "")
        digest = self._digest((), {}, cautions_among(notes_on(answered)))
        digest.write_page(title, asked, panels, command, path, inputs)

    def _panels(self, data: Any, keys: Sequence[Any] | None, seed: int, options: ReadOptions) -> list["Panel"]:
        from leastwise.many.plots import chosen_keys, group_panels

        chosen = [(*self._find(key), self[key]) for key in chosen_keys(self, keys)]
        caption = f"The first {len(chosen)} of {len(self):,} fits" if keys is None and len(chosen) < len(self) else ""
        return group_panels(self._members, chosen, caption, data, options, seed, {})[0]
