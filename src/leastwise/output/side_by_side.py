"""Fits side by side, as a paper shows them: a column for each fit, with estimates over their standard errors."""

import csv
import html
import io
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from leastwise.errors import LeastwiseError
from leastwise.output.atomic import PathLike, replacing
from leastwise.output.latex import latex_table
from leastwise.support.tables import NO_MATHS, Table, inert, markdown_text
from leastwise.support.wording import for_terminal, printable, quoted

SUFFIXES = (".tex", ".md", ".html", ".htm", ".csv", ".xlsx", ".txt")

_STYLE = (
    "table { border-collapse: collapse; font: 15px serif; border-block: 2px solid } tbody { border-top: 1px solid } "
    "th, td { padding: .1em .8em; text-align: right; font-weight: normal } th:first-child { text-align: left }"
)


class Figure(NamedTuple):
    value: float
    text: str  # as rounded
    stars: str = ""


class Row(NamedTuple):
    name: str
    statistic: str  # "estimate", "std. error" or nothing
    cells: list[Figure | str]


@dataclass(frozen=True, repr=False)
class SideBySide:
    """What `lw.table` returns. It prints in a terminal and in Jupyter, and `save` writes it."""

    titles: list[str]
    sections: list[list[Row]]
    notes: list[str]
    inputs: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return for_terminal(self._text())

    def _text(self) -> str:
        return "\n".join([self._table(hanging=True).text(), "", *map(printable, self.notes)]).rstrip()

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """The table and its notes as a fragment of HTML."""
        return f'<div class="{NO_MATHS}">{self._table().html()}<p>{"<br>".join(map(html.escape, self.notes))}</p></div>'

    def to_markdown(self) -> str:
        """The table and its notes as Markdown."""
        return "\n\n".join([self._table().markdown(), *map(markdown_text, self.notes)])

    def to_latex(self) -> str:
        """A tabular for a document that has \\usepackage{booktabs}."""
        return latex_table(self._table(), booktabs=True, notes=self.notes)

    def save(self, path: PathLike) -> None:
        """Write the table in the format that the name ends in: .tex, .md, .html, .csv, .xlsx or .txt."""
        suffix = check_table_name(path)
        texts = {".tex": self.to_latex, ".md": self.to_markdown, ".csv": self._csv, ".txt": self._text}
        with replacing(path, self.inputs) as file:
            if suffix == ".xlsx":
                from leastwise.output.workbook import write_workbook

                write_workbook({"Table": self._sheet()}, file)
            else:
                file.write(f"{texts.get(suffix, self._page)()}\n".encode())

    def _rows(self) -> list[Row]:
        return [row for section in self.sections for row in section]

    def _table(self, hanging: bool = False) -> Table:
        """With `hanging`, stars and brackets stand outside the digits, so that those line up in a fixed-width font."""
        figures = (cell for row in self._rows() for cell in row.cells if isinstance(cell, Figure))
        margin = max(1, *(len(figure.stars) for figure in figures)) * hanging

        def shown(cell: Figure | str, statistic: str = "") -> str:
            if isinstance(cell, str):
                return cell + " " * margin
            opening, ending = ("(", ")") if statistic == "std. error" else ("", cell.stars)
            return f"{opening}{cell.text}{ending:<{margin}}" if margin else f"{opening}{cell.text}{ending}"

        rows = [
            ["" if statistic == "std. error" else name, *(shown(cell, statistic) for cell in cells)]
            for name, statistic, cells in self._rows()
        ]
        starts = accumulate(map(len, self.sections[:-1]))
        return Table(["", *map(shown, self.titles)], rows, tuple(starts))

    def _page(self) -> str:
        head = f'<meta charset="utf-8"><title>Regression table</title><style>{_STYLE}</style>'
        return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>{self.to_html()}</body></html>'

    def _csv(self) -> str:
        """With no brackets, which a spreadsheet would read as a minus sign, and with stars on a row of their own."""
        lines = [["term", "statistic", *map(inert, self.titles)]]
        for name, statistic, cells in self._rows():
            figures = [cell if isinstance(cell, Figure) else Figure(math.nan, inert(cell)) for cell in cells]
            lines.append(
                [inert(name), statistic, *(f.text if f.value != f.value else f.text.replace(",", "") for f in figures)]
            )
            if any(figure.stars for figure in figures):
                lines.append([inert(name), "stars", *(figure.stars for figure in figures)])
        lines += [["Note", inert(note), *[""] * len(self.titles)] for note in self.notes]
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(lines)
        return text.getvalue().rstrip("\n")

    def _sheet(self) -> Iterator[list[Any]]:
        """Each cell holds the whole number, and its format does the rounding, the brackets and the stars."""
        from leastwise.output.workbook import Formatted

        def formatted(figure: Figure, statistic: str) -> Formatted:
            digits, exponent, _ = figure.text.partition("e")
            places = len(digits.partition(".")[2])
            code = ("#,##0" if "," in digits else "0") + "." * bool(places) + "0" * places + "E+00" * bool(exponent)
            ending = figure.stars and f'"{figure.stars}"'
            return Formatted(figure.value, f'"("{code}")"' if statistic == "std. error" else code + ending)

        yield ["", *self.titles]
        for name, statistic, cells in self._rows():
            label = None if statistic == "std. error" else name
            yield [label, *(formatted(cell, statistic) if isinstance(cell, Figure) else cell or None for cell in cells)]
        yield from ([note] for note in self.notes)


def check_table_name(path: PathLike) -> str:
    if (suffix := os.path.splitext(path)[1].lower()) not in SUFFIXES:
        raise LeastwiseError(
            f"A table cannot be saved as {quoted(os.fspath(path))}. End it in .tex, .md, .html, .csv, .xlsx or .txt."
        )
    return suffix
