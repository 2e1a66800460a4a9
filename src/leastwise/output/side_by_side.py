"""Fits side by side, as a paper shows them: a column for each fit, with estimates over their standard errors."""

import csv
import html
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import accumulate
from typing import Any, NamedTuple

from leastwise.errors import LeastwiseError
from leastwise.output.atomic import PathLike, replacing
from leastwise.output.latex import latex_table
from leastwise.support.tables import NO_MATHS, Table, inert, markdown_text
from leastwise.support.wording import for_terminal, printable, quoted

SUFFIXES = (".tex", ".md", ".html", ".htm", ".csv", ".xlsx", ".docx", ".txt")

_STYLE = (
    "body > div { display: table; font: 15px serif } p { font-size: 13px; width: 0; min-width: 100%; margin: .4em 0 } "
    "table { border-collapse: collapse; font: inherit; border-block: 2px solid; min-width: 24em } "
    "tbody { border-top: 1px solid } th, td { padding: .15em .8em; text-align: center; font-weight: normal } "
    "td { white-space: nowrap } th:first-child { text-align: left }"
)
# What encloses each kind of figure that stands under an estimate
_BRACKETS = {"std. error": ("(", ")"), "interval": ("[", "]"), "bootstrap p": ("{", "}")}
_ENDS = {"low": ("[", ","), "high": ("", "]")}  # of an interval, where each needs a cell


class Figure(NamedTuple):
    value: float
    text: str  # as rounded
    stars: str = ""


class Interval(NamedTuple):
    low: Figure
    high: Figure


Cell = Figure | Interval | str


class Row(NamedTuple):
    name: str
    statistic: str  # "estimate", a key of _BRACKETS, or nothing
    cells: list[Cell]


@dataclass(frozen=True, repr=False)
class SideBySide:
    """What `lw.table` returns. It prints in a terminal and in Jupyter, and `save` writes it."""

    titles: list[str]
    sections: list[list[Row]]
    notes: list[str]
    inputs: tuple[str, ...] = ()
    headings: tuple[str, ...] = ()  # one for each column, if there are any

    def __repr__(self) -> str:
        return for_terminal(self._text())

    def _text(self) -> str:
        return "\n".join([self._table(hanging=True).text(), "", *self._printable_notes()]).rstrip()

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """The table and its notes as a fragment of HTML."""
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._printable_notes())
        return f'<div class="{NO_MATHS}">{self._table().html()}{notes}</div>'

    def to_markdown(self) -> str:
        """The table and its notes as Markdown."""
        return "\n\n".join([self._table().markdown(), *map(markdown_text, self._printable_notes())])

    def to_latex(self) -> str:
        """A tabular for a document that has \\usepackage{booktabs}."""
        return latex_table(self._table(), booktabs=True, notes=self.notes)

    def save(self, path: PathLike) -> None:
        """Write the table in the format that the name ends in: .tex, .docx, .md, .html, .csv, .xlsx or .txt."""
        suffix = check_table_name(path)
        texts = {".tex": self.to_latex, ".md": self.to_markdown, ".csv": self._csv, ".txt": self._text}
        with replacing(path, self.inputs) as file:
            if suffix == ".xlsx":
                from leastwise.output.workbook import write_workbook

                write_workbook({"Table": self._sheet()}, file)
            elif suffix == ".docx":
                from leastwise.output.word import write_document

                write_document(self._table(), self._aligned(), self._printable_notes(), file)
            else:
                file.write(f"{texts.get(suffix, self._page)()}\n".encode())

    def _rows(self) -> list[Row]:
        return [row for section in self.sections for row in section]

    def _printable_notes(self) -> list[str]:
        return list(map(printable, self.notes))

    def _aligned(self) -> set[tuple[int, int]]:
        """The row and column of each figure that lines up with the estimates, by its decimal point."""
        cells = ((row, k, j, cell) for k, row in enumerate(self._rows()) for j, cell in enumerate(row.cells, 1))
        return {(k, j) for row, k, j, cell in cells if row.statistic and isinstance(cell, Figure)}

    def _table(self, hanging: bool = False) -> Table:
        """With `hanging`, stars and brackets stand outside the digits, so that those line up in a fixed-width font."""
        figures = (cell for row in self._rows() for cell in row.cells if isinstance(cell, Figure))
        margin = max([1, *(len(figure.stars) for figure in figures)]) if hanging else 0

        def shown(cell: Cell, statistic: str = "") -> str:
            if isinstance(cell, str):
                return cell + " " * margin if hanging else cell
            digits, stars = (
                (cell.text, cell.stars) if isinstance(cell, Figure) else (f"{cell[0].text}, {cell[1].text}", "")
            )
            opening, ending = _BRACKETS.get(statistic, ("", stars))
            return opening + digits + ending.ljust(margin)

        rows = [
            ["" if statistic in _BRACKETS else name, *(shown(cell, statistic) for cell in cells)]
            for name, statistic, cells in self._rows()
        ]
        starts = accumulate(map(len, self.sections[:-1]))
        return Table(["", *map(shown, self.titles)], rows, tuple(starts), self.headings)

    def _page(self) -> str:
        head = f'<meta charset="utf-8"><title>Regression table</title><style>{_STYLE}</style>'
        return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>{self.to_html()}</body></html>'

    def _single_figures(self) -> Iterator[tuple[str, str, list[Figure | str]]]:
        """The rows, with one for each end of an interval."""
        for name, statistic, cells in self._rows():
            for k, part in enumerate(_ENDS if statistic == "interval" else [statistic]):
                yield name, part, [cell[k] if isinstance(cell, Interval) else cell for cell in cells]

    def _csv(self) -> str:
        """With no brackets, which a spreadsheet would read as a minus sign, and with stars on a row of their own."""
        lines = [["term", "statistic", *map(inert, self.titles)]]
        if any(self.headings):
            lines.append(["Heading", "", *map(inert, self.headings)])
        for name, statistic, cells in self._single_figures():
            texts = (cell.text.replace(",", "") if isinstance(cell, Figure) else inert(cell) for cell in cells)
            lines.append([inert(name), statistic, *texts])
            if any(stars := [cell.stars if isinstance(cell, Figure) else "" for cell in cells]):
                lines.append([inert(name), "stars", *stars])
        lines += [["Note", inert(note), *[""] * len(self.titles)] for note in self._printable_notes()]
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(lines)
        return text.getvalue().rstrip("\n")

    def _sheet(self) -> Iterator[list[Any]]:
        """Each cell holds the whole number, and its format does the rounding, the brackets and the stars."""
        from leastwise.output.workbook import Formatted

        enclosures = _BRACKETS | _ENDS

        def formatted(figure: Figure, statistic: str) -> Formatted | str:
            opening, ending = enclosures.get(statistic, ("", figure.stars))
            if figure.text.startswith("<"):  # only a bound is known
                return opening + figure.text + ending
            digits, exponent, _ = figure.text.partition("e")
            code = "#,##0" if "," in digits else "0"
            if places := len(digits.partition(".")[2]):
                code += "." + "0" * places
            if exponent:
                code += "E+00"
            if ending:
                code += f'"{ending}"'
            # With one section, a minus sign would go before the bracket.
            return Formatted(figure.value, f'"{opening}"{code};"{opening}-"{code}' if opening else code)

        if any(self.headings):
            yield ["", *self.headings]
        yield ["", *self.titles]
        for name, statistic, cells in self._single_figures():
            label = None if statistic in enclosures else name
            yield [label, *(formatted(cell, statistic) if isinstance(cell, Figure) else cell or None for cell in cells)]
        yield from ([note] for note in self._printable_notes())


def check_table_name(path: PathLike) -> str:
    """And that what writes its format is installed."""
    if (suffix := os.path.splitext(path)[1].lower()) not in SUFFIXES:
        raise LeastwiseError(
            f"A table cannot be saved as {quoted(os.fspath(path))}. "
            "End it in .tex, .docx, .md, .html, .csv, .xlsx or .txt."
        )
    if suffix == ".docx":
        try:
            import_module("docx.document")
        except ImportError:
            raise LeastwiseError(
                'A Word table needs python-docx. Install the extra: pip install ".[docx]" in a clone.'
            ) from None
    return suffix
