"""Notes on many fits: each is given once, with how many fits it concerns and which come first."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from leastwise.support.wording import Caution, counted

FITS_NAMED = 3

_FIGURE = re.compile(r"-?\d[\d,.]*(?:e[+-]?\d+)?(?: \w+)?")  # with the noun that it counts, which may be plural


def in_some(count: int, total: int, noun: str, names: Sequence[str]) -> str:
    """As in "In 4 of 9 groups (a; b; c; ...)"."""
    if count > len(names):
        names = [*names, "..."]
    return f"In {count:,} of {counted(total, noun)} ({'; '.join(names)})"


@dataclass
class _Kind:
    first: str
    fits: list[int] = field(default_factory=list)
    varies: bool = False


class NoteCounts:
    """Notes that differ only in their figures count as one."""

    def __init__(self) -> None:
        self._kinds: dict[str, _Kind] = {}

    def add(self, fit: int, notes: Iterable[str]) -> None:
        for note in notes:
            kind = self._kinds.setdefault(_FIGURE.sub("", note), _Kind(note))
            if fit not in kind.fits[-1:]:
                kind.fits.append(fit)
            kind.varies |= note != kind.first

    def sentences(self, total: int, noun: str, name: Callable[[int], str]) -> Iterator[str]:
        """A caution stays one."""
        for kind in self._kinds.values():
            where = in_some(len(kind.fits), total, noun, [name(fit) for fit in kind.fits[:FITS_NAMED]])
            if kind.varies:
                where += ", with the figures of the first"
            yield prefixed(where, kind.first)


def prefixed(prefix: str, note: str) -> str:
    text = f"{prefix}: {note}"
    return Caution(text) if isinstance(note, Caution) else text


def cautions_among(notes: Iterable[str]) -> list[str]:
    return [note for note in notes if isinstance(note, Caution)]


class Noted(ABC):
    """The notes and cautions of groups or windows."""

    @property
    @abstractmethod
    def _all_notes(self) -> list[str]: ...

    @property
    def notes(self) -> list[str]:
        """Sentences on what was done with the data, and on the fits where something is undefined."""
        return list(map(str, self._all_notes))

    @property
    def cautions(self) -> list[str]:
        """Those of the notes that undermine some fits, each with how many and the first of them."""
        return list(map(str, cautions_among(self._all_notes)))
