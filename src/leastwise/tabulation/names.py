"""The names by which a user chooses and labels a table's rows."""

import re
from collections.abc import Collection, Iterable, Mapping

from leastwise.errors import LeastwiseError
from leastwise.support.wording import quoted, suggestion


def as_text(label: object) -> str:
    """A label that is LaTeX stays so."""
    return label if isinstance(label, str) else "" if label is None else str(label)


def several(labels: object) -> list[str]:
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        return [as_text(labels)]
    return list(map(as_text, labels))


def spellings_of(name: str, known: Collection[str]) -> list[str]:
    """The name itself if it is known, or else those that differ from it only in spacing or in their factors' order."""
    return [name] if name in known else [each for each in known if _loosely(each) == _loosely(name)]


def _loosely(name: str) -> list[str]:
    return sorted(re.split(r":|\^(?![\d(.-])", re.sub(r"[\s`]", "", name)))


class Labels:
    """What to show for something that the fits may spell in several ways."""

    def __init__(self, rename: Mapping[str, str], known: Collection[str]) -> None:
        if not isinstance(rename, Mapping):
            raise LeastwiseError('rename is a dict from names to labels, such as {"log(wage)": "Log wage"}.')
        self._labels: dict[str, str] = {}
        for name, label in rename.items():
            if not (spellings := spellings_of(str(name), known)):
                raise LeastwiseError(
                    f"No fit has {quoted(name)} to rename. {suggestion(str(name), sorted(known), 'names')}"
                )
            self._labels |= dict.fromkeys(spellings, as_text(label))

    def __call__(self, *spellings: str) -> str:
        """The user's label for any of them, or else the first."""
        return next((self._labels[each] for each in spellings if each in self._labels), spellings[0])
