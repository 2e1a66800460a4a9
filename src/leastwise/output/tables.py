"""A table of text, and its forms for a terminal, Markdown, LaTeX and HTML. Users' names are escaped for each."""

import html
import re
from dataclasses import dataclass

from rich.cells import cell_len

from leastwise.support.wording import printable

NO_MATHS = "tex2jax_ignore mathjax_ignore"  # classes that keep a notebook from typesetting a name such as $x$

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


@dataclass(frozen=True)
class Table:
    """The first column holds names; the others hold numbers that we formatted."""

    header: list[str]
    rows: list[list[str]]

    @property
    def _lines(self) -> list[list[str]]:
        return [[printable(cell) for cell in row] for row in (self.header, *self.rows)]

    def text(self) -> str:
        lines = self._lines
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

        def padded(cell: str, k: int) -> str:
            gap = " " * (widths[k] - cell_len(cell))
            return gap + cell if k else cell + gap

        return "\n".join("  ".join(padded(cell, k) for k, cell in enumerate(line)).rstrip() for line in lines)

    def markdown(self) -> str:
        header, *rows = ([re.sub(r"([\\`*_\[\]<>|&$~^!#])", r"\\\1", cell) for cell in line] for line in self._lines)
        rule = [":--", *["--:"] * (len(header) - 1)]
        return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))

    def latex(self) -> str:
        header, *rows = (
            " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in line) + r" \\" for line in self._lines
        )
        start = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        return "\n".join([start, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"])

    def html(self) -> str:
        header, *rows = ([html.escape(cell) for cell in line] for line in self._lines)
        head = "".join(f'<th scope="col">{cell}</th>' for cell in header)
        body = (
            f'<tr><th scope="row">{name}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'
            for name, *cells in rows
        )
        return f'<table class="{NO_MATHS}"><thead><tr>{head}</tr></thead><tbody>{"".join(body)}</tbody></table>'
