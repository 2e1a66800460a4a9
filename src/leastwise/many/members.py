"""Every group's fit of every response: how they are numbered and named, and how a question is put to each."""

import numbers
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from leastwise.data.options import ReadOptions
from leastwise.data.source import source
from leastwise.design.block import Block
from leastwise.design.new_data import rows_observed
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.many.counting import NoteCounts
from leastwise.many.group_fits import GroupFits
from leastwise.result import Fit
from leastwise.support import progress
from leastwise.support.arrays import Integers
from leastwise.support.frozen import frozen
from leastwise.support.wording import Caution, listed, printable, printable_note, quoted, suggestion

if TYPE_CHECKING:
    import polars as pl

    from leastwise.many.labels import Labels

Reply = TypeVar("Reply")

_SUGGESTED_FROM = 2000


class NoSuchFit(LeastwiseError, KeyError):
    """A key that names no fit."""

    __str__ = LeastwiseError.__str__  # KeyError's would quote the message


@frozen
class Members:
    """They are numbered by group, and then by response."""

    labels: "Labels | None"
    responses: Sequence[GroupFits]
    inputs: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.responses[0].estimates.n) * len(self.responses)

    def locate(self, member: int) -> tuple[int, GroupFits]:
        group, response = divmod(member, len(self.responses))
        return group, self.responses[response]

    def key(self, group: int, grouped: GroupFits) -> Any:
        key = self.labels.values(group) if self.labels else ()
        if len(self.responses) > 1:
            key += (grouped.design.response,)
        return key if len(key) > 1 else key[0]

    def find(self, key: Any) -> tuple[int, GroupFits]:
        values, grouped = list(key) if isinstance(key, tuple) else [key], self.responses[0]
        parts = list(map(printable, grouped.design.spec.by))
        if len(self.responses) > 1:
            parts.append("the response")
        if len(values) != len(parts):
            raise NoSuchFit(f"A key has one value for {listed(parts)}, unlike {quoted(key)}.")
        if len(self.responses) > 1:
            grouped = self._of_response(values.pop())
        if not (labels := self.labels):
            return 0, grouped
        if (group := labels.find(values)) is None:
            known = (", ".join(map(str, labels.values(k))) for k in range(min(len(labels), _SUGGESTED_FROM)))
            asked = ", ".join(map(str, values))
            raise NoSuchFit(f"There is no group {quoted(asked)}. {suggestion(asked, known, 'groups')}")
        return group, grouped

    def _of_response(self, response: Any) -> GroupFits:
        names = [grouped.design.response for grouped in self.responses]
        if isinstance(response, numbers.Integral) and -len(names) <= int(response) < len(names):
            return self.responses[int(response)]
        if response not in names:
            raise NoSuchFit(f"There is no response {quoted(response)}. {suggestion(str(response), names, 'responses')}")
        return self.responses[names.index(response)]

    def title(self, member: int) -> str:
        group, grouped = self.locate(member)
        parts = [self.labels.title(group)] if self.labels else []
        if len(self.responses) > 1:
            parts.append(printable(grouped.design.response))
        return ", ".join(parts)

    def groups_of(self, block: Block) -> Integers:
        return self.labels.groups_of(block.groupings) if self.labels else np.zeros(len(block), int)

    def observed(self, data: Any, options: ReadOptions, fitted: bool = True) -> Iterator[tuple[GroupFits, Rows]]:
        """The rows with each response in turn."""
        is_arrays = self.responses[0].design.formula.is_positional and isinstance(data, tuple)
        if len(self.responses) > 1 and not is_arrays:
            data, options = source(data, reread=True, **options), {}
        for number, grouped in enumerate(self.responses):
            own = (data[0], np.asarray(data[1])[:, number], *data[2:]) if is_arrays else data
            yield (
                grouped,
                rows_observed(grouped.design, own, options, fitted, unused=None if fitted else grouped.unused_terms),
            )

    def ask(
        self,
        question: Callable[[int, Fit], Reply],
        notes_of: Callable[[Reply], Sequence[str]] = lambda reply: (),
        most: int | None = None,
        alike: Callable[[int, Fit, Reply], Mapping[int, Reply]] = lambda member, fit, reply: {},
    ) -> "Replies[Reply]":
        """Until `most` fits have answered. A refusal becomes a caution, unless every fit refuses.

        From one fit's reply, `alike` may give those of later members, which share its notes and are not asked.
        """
        shared = dict[int, tuple[Reply, list[str]]]()
        answers, notes, refusals, asked = dict[int, Reply](), NoteCounts(), list[str](), 0
        while asked < len(self) and len(answers) != most:
            progress.report("Asking each fit", asked, len(self))
            member, asked = asked, asked + 1
            if member in shared:
                answers[member], own = shared.pop(member)
                notes.add(member, own)
                continue
            group, grouped = self.locate(member)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                try:
                    if isinstance(fit := grouped.member(group, self.inputs), str):
                        raise LeastwiseError(f"There is no fit. {fit}")
                    answers[member] = question(member, fit)
                    own = list(notes_of(answers[member]))
                except LeastwiseError as refusal:
                    own = [Caution(f"No answer. {refusal}")]
                    if grouped.has_fit[group] or member == len(self) - 1:
                        refusals.append(f"For {self.title(member)}: {refusal}")
            notes.add(member, own := list(map(printable_note, [*own, *(Caution(each.message) for each in caught)])))
            if member in answers and not isinstance(fit, str):
                shared |= {later: (reply, own) for later, reply in alike(member, fit, answers[member]).items()}
        if not answers:
            raise LeastwiseError(f"No fit has an answer. {refusals[0]}")
        return Replies(self, answers, list(notes.sentences(asked, "fit", self.title)))


@frozen
class Replies(Generic[Reply]):
    members: Members
    answers: dict[int, Reply]  # by member
    notes: list[str]

    def frame(self, as_frame: Callable[[Reply], "pl.DataFrame"]) -> "pl.DataFrame":
        """The answers one after another, each row with its fit's key."""
        import polars as pl

        from leastwise.many.frames import framed

        frames = list(map(as_frame, self.answers.values()))
        labels, responses = self.members.labels, self.members.responses
        groups, positions = np.divmod(np.repeat(list(self.answers), list(map(len, frames))), len(responses))
        keys = {name: cells[groups] for name, cells in labels.columns.items()} if labels else {}
        columns = pl.concat(frames, how="diagonal_relaxed").to_dict()
        if len(responses) > 1:
            columns = {"response": pl.Series([grouped.design.response for grouped in responses])[positions]} | columns
        return framed(keys, columns)
