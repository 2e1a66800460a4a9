"""A table as LaTeX that compiles under pdfLaTeX, XeLaTeX and LuaLaTeX, whatever its text holds."""

import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from leastwise.support.tables import Table
from leastwise.support.wording import printable


def _commands(pairs: str, form: str) -> dict[str, str]:
    """Each word of `pairs` is a character and then the name of its command."""
    return {pair[0]: form % pair[1:] for pair in pairs.split()}


_GREEK = _commands(
    "αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa λlambda μmu νnu ξxi "
    "πpi ρrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega "
    "ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega",
    r"\%s",
) | {greek: rf"\mathrm{{{latin}}}" for greek, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)}
_IN_T1 = r"{\fontencoding{T1}\selectfont%s}"  # for what the default font encoding lacks
_CHARACTERS = (
    {c: c for c in string.ascii_letters + string.digits + " !'()+,-./:;=?@"}
    | {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*"}  # after a line break, these would be its options
    | {c: f"${command}$" for c, command in _GREEK.items()}
    | {'"': _IN_T1 % r"\textquotedbl", "`": r"\`{}", "−": "$-$", "′": "$'$", "‐": "-", "\xa0": "~"}
    | _commands(
        r"\backslash ^asciicircum ~asciitilde <less >greater |bar –endash —emdash ‘quoteleft ’quoteright "
        "“quotedblleft ”quotedblright …ellipsis •bullet †dagger ‡daggerdbl §section ¶paragraph ¡exclamdown "
        "¿questiondown °degree ‰perthousand €euro £sterling ¥yen ¢cent ©copyright ®registered",
        r"\text%s{}",
    )
    | _commands(
        "×times ÷div ±pm ∓mp ·cdot ⋅cdot ≥geq ≤leq ⩾geq ⩽leq ≠neq ≈approx ≡equiv ∼sim ∝propto ≪ll ≫gg ∞infty √surd "
        "∑sum ∏prod ∫int ∂partial ∇nabla ∆Delta ∈in ∉notin ∩cap ∪cup ∧wedge ∨vee ¬neg ℓell ←leftarrow →rightarrow "
        "↑uparrow ↓downarrow ↔leftrightarrow ↕updownarrow ⇐Leftarrow ⇒Rightarrow ⇔Leftrightarrow ↗nearrow ↘searrow",
        r"$\%s$",
    )
    | _commands("ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi", r"\%s{}")
    | _commands("ðdh ÐDH þth ÞTH đdj ĐDJ ŋng ŊNG «guillemotleft »guillemotright „quotedblbase", _IN_T1 % r"\%s")
)
_ACCENTS = _commands(
    "\u0300` \u0301' \u0302^ \u0303~ \u0304= \u0306u \u0307. \u0308\" \u030ar \u030bH \u030cv \u0323d \u0327c \u0331b",
    r"\%s{%%s}",
) | {"\u0326": r"\textcommabelow{%s}", "\u0328": _IN_T1 % r"\k{%s}"}
_MATH_ACCENTS = _commands("\u0301acute \u0302hat \u0303tilde \u0304bar \u0307dot \u0308ddot", r"\%s{%%s}")
# By the kind of a character's decomposition in Unicode
_FORMS = {"<super>": r"\textsuperscript{%s}", "<sub>": r"\textsubscript{%s}", "<compat>": "%s", "<noBreak>": "%s"}

# Any other character is set if the engine and the font have it, and otherwise shows as its code point.
_OTHER = r"\leastwisechar"
_OTHER_DEFINED = (
    rf"\providecommand{{{_OTHER}}}[2]"
    r"{\ifdefined\Umathchar\iffontchar\font`#2 #2\else[U+#1]\fi\else[U+#1]\fi}%"
)
_STARRED = re.compile(r"(-?)([0-9][0-9.,e+-]*)(\**)")
_INTERVAL = re.compile(r"\[(\S+), (\S+)\]")


class Latex(str):
    """A label that goes into a LaTeX table as it is written. Other formats show `text`, or else the source."""

    source: str

    def __new__(cls, source: str, text: str | None = None) -> Self:
        label = super().__new__(cls, source if text is None else text)
        label.source = source
        return label


def joined(pieces: Iterable[str], separator: str = "") -> str:
    """As `str.join`, but a piece that is LaTeX stays so, and the others stay text."""
    pieces = list(pieces)
    if any(isinstance(piece, Latex) for piece in pieces):
        return Latex(latex_text(separator).join(map(_label, pieces)), separator.join(pieces))
    return separator.join(pieces)


def latex_table(table: Table, booktabs: bool = False, notes: Sequence[str] = ()) -> str:
    top, middle, bottom = (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else [r"\hline"] * 3
    cell, alignment = (_figure, "c") if booktabs else (_label, "r")
    header, *rows = (_line([_first(name), *map(cell, cells)]) for name, *cells in [table.header, *table.rows])
    start = rf"\begin{{tabular}}{{l{alignment * (len(table.header) - 1)}}}"
    paragraph = rf"\multicolumn{{{len(table.header)}}}{{p{{{_notes_width(table)}em}}}}"
    below = (_line([rf"{paragraph}{{\footnotesize\raggedright {_label(note)}}}"]) for note in notes)
    head = [start, top, *_headings(table), header, middle]
    text = "\n".join([*head, *table.ruled(rows, middle), bottom, *below, r"\end{tabular}"])
    return f"{_OTHER_DEFINED}\n{text}" if _OTHER in text else text


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _headings(table: Table) -> Iterator[str]:
    if spans := table.spans:
        yield _line(["", *(rf"\multicolumn{{{span.width}}}{{c}}{{{_label(span.text)}}}" for span in spans)])
        yield " ".join(rf"\cmidrule(lr){{{span.start + 1}-{span.stop}}}" for span in spans if span.text)


def _notes_width(table: Table) -> int:
    """In ems, a little under that of the columns: a wider note would stretch the last."""
    return max(round(0.44 * sum(table.widths) + 1.2 * (len(table.header) - 1)), 16)


def _first(name: str) -> str:
    """After a line break, a leading bracket or star would be taken for its option."""
    text = _label(name)
    return "{}" + text if text.lstrip().startswith(("[", "*")) else text


def _label(text: str) -> str:
    return text.source if isinstance(text, Latex) else latex_text(printable(text))


def latex_text(text: str) -> str:
    escaped = "".join(map(_cluster, _clusters(unicodedata.normalize("NFC", text))))
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)  # or two would join as a dash or a quotation mark


def _clusters(text: str) -> Iterator[str]:
    """Each character with the accents that follow it."""
    start = 0
    for end in range(1, len(text) + 1):
        if end == len(text) or not unicodedata.combining(text[end]):
            yield text[start:end]
            start = end


def _cluster(cluster: str) -> str:
    if cluster in _CHARACTERS:
        return _CHARACTERS[cluster]
    base, *marks = list(unicodedata.normalize("NFD", cluster))
    if base in _GREEK and all(mark in _MATH_ACCENTS for mark in marks):
        return f"${_accented(_GREEK[base], marks, _MATH_ACCENTS)}$"
    if base in string.ascii_letters and all(mark in _ACCENTS for mark in marks):
        return _accented(base, marks, _ACCENTS)
    return "".join(map(_character, cluster))


def _accented(letter: str, marks: list[str], accents: dict[str, str]) -> str:
    for mark in marks:
        letter = accents[mark] % letter
    return letter


def _character(character: str) -> str:
    if character in _CHARACTERS:
        return _CHARACTERS[character]
    kind, plain = unicodedata.decomposition(character).partition(" ")[0], unicodedata.normalize("NFKC", character)
    if kind == "<fraction>":
        return r"$\frac{%s}{%s}$" % tuple(plain.split("\u2044"))  # noqa: UP031
    if kind in _FORMS and all(c in _CHARACTERS for c in plain):
        return _FORMS[kind] % latex_text(plain)
    return rf"{_OTHER}{{{ord(character):04X}}}{{{character}}}"


def _figure(cell: str) -> str:
    """With a true minus sign, and raised stars."""
    if isinstance(cell, Latex):
        return cell.source
    if interval := _INTERVAL.fullmatch(cell):
        return f"[{_figure(interval[1])}, {_figure(interval[2])}]"
    if not (figure := _STARRED.fullmatch(cell)):
        return _label(cell)
    sign, digits, stars = figure.groups()
    return ("$-$" if sign else "") + digits + (f"$^{{{stars}}}$" if stars else "")
