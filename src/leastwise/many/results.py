"""The numbers, notes and digest of many fits, and each whole fit by its key."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from leastwise.data.options import ReadOptions
from leastwise.many.counting import Noted
from leastwise.many.group_fits import GroupFits
from leastwise.many.members import Members, NoSuchFit, Replies
from leastwise.prediction.points import Point
from leastwise.result import Fit
from leastwise.support.arrays import Floats
from leastwise.support.checks import check_level
from leastwise.support.wording import for_terminal, quoted

if TYPE_CHECKING:
    import polars as pl

    from leastwise.many.digest import Digest
    from leastwise.many.labels import Labels

At = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True, eq=False, repr=False)
class GroupResults(Noted, Mapping[Any, Fit]):
    _labels: "Labels | None"
    _responses: tuple[GroupFits, ...]
    _notes: tuple[str, ...]
    _inputs: tuple[str, ...] = ()  # files that it was made from, which it will not write over

    __eq__, __hash__ = object.__eq__, object.__hash__  # a Mapping's would make every fit

    @cached_property
    def _members(self) -> Members:
        return Members(self._labels, self._responses, self._inputs)

    # One fit

    def __getitem__(self, key: Any) -> Fit:
        group, grouped = self._members.find(key)
        if isinstance(fit := grouped.member(group, self._inputs), str):
            raise NoSuchFit(f"There is no fit for {quoted(key)}. {fit}")
        return fit

    def __iter__(self) -> Iterator[Any]:
        every = map(self._members.locate, range(len(self._members)))
        return (self._members.key(group, grouped) for group, grouped in every if grouped.has_fit[group])

    def __len__(self) -> int:
        return sum(int(grouped.has_fit.sum()) for grouped in self._responses)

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
        return {self._members.key(group, grouped): str(grouped.member(group)) for group, grouped in failed}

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
