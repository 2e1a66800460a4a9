"""A table of text, and its forms for a terminal, Markdown and HTML. Users' names are escaped for each."""

import html
import re
from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len

from leastwise.support.frozen import frozen
from leastwise.support.wording import printable

NO_MATHS = "tex2jax_ignore mathjax_ignore"  # classes that keep a notebook from typesetting a name such as $x$
FORMULA_START = r"^[\t\r]|^\s*[=+@＝＋－＠-]"  # of a cell that a spreadsheet would run


class Span(NamedTuple):
    """A heading, and the columns under it."""

    text: str
    start: int
    stop: int

    @property
    def width(self) -> int:
        return self.stop - self.start


@frozen
class Table:
    """The first column holds names; the others hold numbers that we formatted."""

    header: list[str]
    rows: list[list[str]]
    rules: tuple[int, ...] = ()  # the rows that start a section
    headings: tuple[str, ...] = ()  # over each column but the first; neighbours with the same one share it

    @property
    def spans(self) -> list[Span]:
        spans, start = [], 1
        for text, run in groupby(self.headings if any(self.headings) else ()):
            spans.append(Span(text, start, start := start + len(list(run))))
        return spans

    @property
    def widths(self) -> list[int]:
        """In characters, with room for the headings."""
        widths = [max(map(cell_len, column)) for column in zip(*self.lines, strict=True)]
        for text, start, stop in self.spans:
            lacking = cell_len(printable(text)) - _room(widths[start:stop])
            widths[start] += max(lacking, 0)
        return widths

    @property
    def lines(self) -> list[list[str]]:
        return [[printable(cell) for cell in row] for row in (self.header, *self.rows)]

    def ruled(self, rows: list[str], rule: str) -> list[str]:
        return [line for k, row in enumerate(rows) for line in ([rule, row] if k in self.rules else [row])]

    def text(self) -> str:
        lines, widths = self.lines, self.widths

        def padded(cell: str, k: int) -> str:
            gap = " " * (widths[k] - cell_len(cell))
            return gap + cell if k else cell + gap

        header, *rows = ("  ".join(padded(cell, k) for k, cell in enumerate(line)).rstrip() for line in lines)
        return "\n".join([*self._heading_lines(widths), header, *self.ruled(rows, "-" * _room(widths))])

    def _heading_lines(self, widths: list[int]) -> list[str]:
        texts, rules = [" " * widths[0]], [" " * widths[0]]
        for span in self.spans:
            text, room = printable(span.text), _room(widths[span.start : span.stop])
            gap = room - cell_len(text)
            texts.append(" " * (gap // 2) + text + " " * (gap - gap // 2))
            rules.append(("-" if text else " ") * room)
        return ["  ".join(line).rstrip() for line in (texts, rules)] if self.spans else []

    def markdown(self) -> str:
        header, *rows = (list(map(markdown_text, line)) for line in self.lines)
        for k, heading in enumerate(self.headings, 1):
            if heading:  # Markdown has one row of headers, and no merged cells
                header[k] = f"{markdown_text(printable(heading))}: {header[k]}"
        rule = [":--", *["--:"] * (len(header) - 1)]
        return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))

    def html(self) -> str:
        header, *rows = ([html.escape(cell) for cell in line] for line in self.lines)
        head = "".join(f'<th scope="col">{cell}</th>' for cell in header)
        if spans := self.spans:
            head = f"<td></td>{''.join(map(_heading_cell, spans))}</tr><tr>{head}"
        body = [
            f'<tr><th scope="row">{name}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'
            for name, *cells in rows
        ]
        sections = "".join(self.ruled(body, "</tbody><tbody>"))
        return f'<table class="{NO_MATHS}"><thead><tr>{head}</tr></thead><tbody>{sections}</tbody></table>'


def _room(widths: list[int]) -> int:
    """Of neighbouring columns, with the gaps between them."""
    return sum(widths) + 2 * (len(widths) - 1)


def _heading_cell(span: Span) -> str:
    if not span.text:
        return f'<td colspan="{span.width}"></td>'
    # The style is inline so that it reaches a notebook, and on a block so that neighbours' rules do not join.
    text = f'<div style="text-align: center; border-bottom: 1px solid">{html.escape(printable(span.text))}</div>'
    return f'<th scope="col" colspan="{span.width}">{text}</th>'


def inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{text}" if re.match(FORMULA_START, text) else text


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~^!#])", r"\\\1", text)
