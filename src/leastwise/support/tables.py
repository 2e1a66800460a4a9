"""A table of text, and its forms for a terminal, Markdown and HTML. Users' names are escaped for each."""

import html
import re
from dataclasses import dataclass

from rich.cells import cell_len

from leastwise.support.wording import printable

NO_MATHS = "tex2jax_ignore mathjax_ignore"  # classes that keep a notebook from typesetting a name such as $x$
FORMULA_START = r"^[\t\r]|^\s*[=+@＝＋－＠-]"  # of a cell that a spreadsheet would run


@dataclass(frozen=True)
class Table:
    """The first column holds names; the others hold numbers that we formatted."""

    header: list[str]
    rows: list[list[str]]
    rules: tuple[int, ...] = ()  # the rows that start a section

    @property
    def lines(self) -> list[list[str]]:
        return [[printable(cell) for cell in row] for row in (self.header, *self.rows)]

    def ruled(self, rows: list[str], rule: str) -> list[str]:
        return [line for k, row in enumerate(rows) for line in ([rule, row] if k in self.rules else [row])]

    def text(self) -> str:
        lines = self.lines
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

        def padded(cell: str, k: int) -> str:
            gap = " " * (widths[k] - cell_len(cell))
            return gap + cell if k else cell + gap

        header, *rows = ("  ".join(padded(cell, k) for k, cell in enumerate(line)).rstrip() for line in lines)
        return "\n".join([header, *self.ruled(rows, "-" * (sum(widths) + 2 * len(widths) - 2))])

    def markdown(self) -> str:
        header, *rows = (list(map(markdown_text, line)) for line in self.lines)
        rule = [":--", *["--:"] * (len(header) - 1)]
        return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))

    def html(self) -> str:
        header, *rows = ([html.escape(cell) for cell in line] for line in self.lines)
        head = "".join(f'<th scope="col">{cell}</th>' for cell in header)
        body = [
            f'<tr><th scope="row">{name}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'
            for name, *cells in rows
        ]
        sections = "".join(self.ruled(body, "</tbody><tbody>"))
        return f'<table class="{NO_MATHS}"><thead><tr>{head}</tr></thead><tbody>{sections}</tbody></table>'


def inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{text}" if re.match(FORMULA_START, text) else text


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~^!#])", r"\\\1", text)
