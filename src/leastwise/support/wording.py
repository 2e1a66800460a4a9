"""The wording that messages and tables share."""

import codecs
import difflib
import math
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence

LINE = 100  # characters
SPELL_OUT = "leastwise-spell-out"  # as the `errors` of an encoding
_SPELT_OUT = {
    "σ": "sigma",
    "α": "alpha",
    "θ": "theta",
    "²": "^2",
    "×": "*",
    "–": "-",
    "−": "-",
    "…": "...",
    "√": "sqrt",
    "±": "+/-",
    "≥": ">=",
    "≤": "<=",
    "χ": "chi",
    "ρ": "rho",
    "τ": "tau",
}


class Caution(str):
    """A note on something that undermines a fit. The summary puts it first."""


def printable(text: object) -> str:
    """Users' text with its control characters spelt out, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() or c in "\u00a0\u200c\u200d\u3000" else ascii(c)[1:-1] for c in str(text))


def printable_note(note: str) -> str:
    """A caution stays one."""
    return Caution(printable(note)) if isinstance(note, Caution) else printable(note)


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    characters = error.object[error.start : error.end]
    return "".join(_SPELT_OUT.get(c) or ascii(c)[1:-1] for c in characters), error.end


codecs.register_error(SPELL_OUT, _spell_out)


def for_terminal(text: str) -> str:
    """With words for the symbols that standard output cannot encode, as on Windows when it goes to a file."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, SPELL_OUT).decode(encoding)


def quoted(text: object) -> str:
    shown = str(text)
    return f"'{printable(shown if len(shown) <= 80 else shown[:77] + '...')}'"


def in_formula(name: str) -> str:
    """A column's name as it must be typed in a formula."""
    if name.replace(".", "_").isidentifier() and not name.startswith("."):
        return printable(name)
    return "`" + printable(re.sub(r"[`\\]", r"\\\g<0>", name)) + "`"


def listed(words: Sequence[str], most: int = 8) -> str:
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    """In a phrase such as "row of headings", the plural falls on the word before "of"."""
    head, of, rest = noun.partition(" of ")
    return f"{count:,} {head}{'' if count == 1 else 's'}{of}{rest}"


def suggestion(word: str, known: Iterable[str], plural: str) -> str:
    """The nearest known word as a question, or else the list to choose from."""
    folded = {name.casefold()[:200]: name for name in known}
    if nearest := difflib.get_close_matches(word.casefold()[:200], folded, n=1):
        return f"Did you mean {quoted(folded[nearest[0]])}?"
    return f"The {plural} are {listed([quoted(name) for name in folded.values()], 12) or 'none'}."


def number(value: float, digits: int = 6) -> str:
    if math.isnan(value):
        return "NaN"
    # Whole numbers are easier to read in full than as 1.2e+06.
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def p_value(value: float) -> str:
    return "<1e-300" if value < 1e-300 else number(value, 3)


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def bullets(title: str, sentences: Sequence[str]) -> str:
    wrapped = (
        textwrap.fill(
            sentence, LINE, initial_indent="- ", subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
        for sentence in sentences
    )
    return "\n".join([title, *wrapped]) if sentences else ""
