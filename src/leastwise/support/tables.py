"""A table of text, and its forms for a terminal, Markdown, LaTeX and HTML. Users' names are escaped for each."""

import html
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from leastwise.support.wording import printable

NO_MATHS = "tex2jax_ignore mathjax_ignore"  # classes that keep a notebook from typesetting a name such as $x$
FORMULA_START = r"^[\t\r]|^\s*[=+@＝＋－＠-]"  # of a cell that a spreadsheet would run

_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, a bracket would open an option
    "]": "{]}",
    "*": "{*}",
}


_LATEX |= {"²": "$^2$", "σ": r"$\sigma$", "–": "--", "`": r"\`{}"}
_STARRED = re.compile(r"(-?)([0-9][0-9.,e+-]*)(\**)")


@dataclass(frozen=True)
class Table:
    """The first column holds names; the others hold numbers that we formatted."""

    header: list[str]
    rows: list[list[str]]
    rules: tuple[int, ...] = ()  # the rows that start a section

    @property
    def _lines(self) -> list[list[str]]:
        return [[printable(cell) for cell in row] for row in (self.header, *self.rows)]

    def _ruled(self, rows: list[str], rule: str) -> list[str]:
        return [line for k, row in enumerate(rows) for line in ([rule, row] if k in self.rules else [row])]

    def text(self) -> str:
        lines = self._lines
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

        def padded(cell: str, k: int) -> str:
            gap = " " * (widths[k] - cell_len(cell))
            return gap + cell if k else cell + gap

        header, *rows = ("  ".join(padded(cell, k) for k, cell in enumerate(line)).rstrip() for line in lines)
        return "\n".join([header, *self._ruled(rows, "-" * (sum(widths) + 2 * len(widths) - 2))])

    def markdown(self) -> str:
        header, *rows = (list(map(markdown_text, line)) for line in self._lines)
        rule = [":--", *["--:"] * (len(header) - 1)]
        return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))

    def latex(self, booktabs: bool = False, notes: Sequence[str] = ()) -> str:
        top, middle, bottom = (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else [r"\hline"] * 3
        cell = _latex_figure if booktabs else latex_text
        header, *rows = (" & ".join([latex_text(name), *map(cell, cells)]) + r" \\" for name, *cells in self._lines)
        start = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        below = (
            rf"\multicolumn{{{len(self.header)}}}{{l}}{{\footnotesize {latex_text(line)}}} \\"
            for note in notes
            for line in textwrap.wrap(note, 70)
        )
        return "\n".join([start, top, header, middle, *self._ruled(rows, middle), bottom, *below, r"\end{tabular}"])

    def html(self) -> str:
        header, *rows = ([html.escape(cell) for cell in line] for line in self._lines)
        head = "".join(f'<th scope="col">{cell}</th>' for cell in header)
        body = [
            f'<tr><th scope="row">{name}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'
            for name, *cells in rows
        ]
        sections = "".join(self._ruled(body, "</tbody><tbody>"))
        return f'<table class="{NO_MATHS}"><thead><tr>{head}</tr></thead><tbody>{sections}</tbody></table>'


def inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{text}" if re.match(FORMULA_START, text) else text


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~^!#])", r"\\\1", text)


def latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _latex_figure(cell: str) -> str:
    """With a true minus sign, and raised stars."""
    if not (figure := _STARRED.fullmatch(cell)):
        return latex_text(cell)
    sign, digits, stars = figure.groups()
    return f"{sign and '$-$'}{digits}{stars and f'$^{{{stars}}}$'}"
