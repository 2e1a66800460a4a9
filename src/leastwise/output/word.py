"""A table as a Word document, set as a journal sets one: rules across, none down, and notes below."""

import io
import re
from collections.abc import Container, Sequence
from typing import Any, BinaryIO

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.table import WD_TABLE_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt

from leastwise.errors import LeastwiseError
from leastwise.support.tables import Table
from leastwise.support.wording import printable

_MOST_COLUMNS = 63  # that Word opens
_SIZE, _SMALLEST = 10.0, 6.0  # of the type, in points
_CHARACTER, _PADDING, _NARROWEST = 0.52, 1.4, 28.0  # in ems: a digit with some to spare, a cell's margins, the table
_LONGEST_NAME = 40  # characters; a longer one wraps
_THICK, _THIN = 8, 4  # eighths of a point
_FIGURES = re.compile(r"[(\[{]?-?[\d.]+(e[-+]\d+)?(, -?[\d.]+(e[-+]\d+)?)?[)\]}*]*")


def write_document(table: Table, aligned: Container[tuple[int, int]], notes: Sequence[str], file: BinaryIO) -> None:
    """The cells in `aligned`, by row and column, line up by their decimal points; other figures are centred."""
    if len(table.header) > _MOST_COLUMNS:
        raise LeastwiseError(f"A table in Word holds {_MOST_COLUMNS - 1} fits. Split it, or write .xlsx.")
    document: Any = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    ems = _column_widths(table)
    room = _set_page(document.sections[0], _SIZE * sum(ems))
    em = min(_SIZE, room / sum(ems))
    size = max(int(2 * em) / 2, _SMALLEST)  # Word has only whole and half points
    style = document.styles["Normal"]
    style.font.name, style.font.size = "Times New Roman", Pt(size)
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1)
    style.paragraph_format.line_spacing = 1

    grid = document.add_table(0, len(ems))
    grid.alignment, grid.autofit = WD_TABLE_ALIGNMENT.CENTER, False
    for column, width in zip(grid.columns, ems, strict=True):
        column.width = Pt(em * width)
    _add_header(grid, table)
    points = [Pt(em * _decimal_point(table, aligned, k, width)) for k, width in enumerate(ems)]
    _add_body(grid, table, aligned, points)

    margin = Pt((room - em * sum(ems)) / 2)
    for note in notes:
        paragraph = document.add_paragraph()
        paragraph.add_run(note).font.size = Pt(size - 1)
        paragraph.paragraph_format.left_indent = paragraph.paragraph_format.right_indent = margin
        paragraph.paragraph_format.space_before = Pt(3)
    document.save(packed := io.BytesIO())  # so that a full disk does not leave the archive open
    file.write(packed.getbuffer())


def _column_widths(table: Table) -> list[float]:
    names, *others = table.widths
    widths = [_CHARACTER * (count + 1) + _PADDING for count in (min(names, _LONGEST_NAME), *others)]
    return [width * max(_NARROWEST / sum(widths), 1) for width in widths]


def _set_page(page: Any, needed: float) -> float:
    """Turns it sideways for a wide table. Returns the room between the margins, in points."""
    page.left_margin = page.right_margin = Inches(1)
    if 0.9 * needed > page.page_width.pt - 2 * page.left_margin.pt:
        page.orientation, page.page_width, page.page_height = WD_ORIENT.LANDSCAPE, page.page_height, page.page_width
    return page.page_width.pt - 2 * page.left_margin.pt


def _decimal_point(table: Table, aligned: Container[tuple[int, int]], column: int, width: float) -> float:
    """Where it centres a column's figures, in ems from the cell's margin."""
    figures = [row[column] for k, row in enumerate(table.rows) if (k, column) in aligned]
    wholes = [len(figure.partition(".")[0].rstrip("*)}")) for figure in figures]
    after = max((len(figure.rstrip("*")) - whole for figure, whole in zip(figures, wholes, strict=True)), default=0)
    stars = max((figure.count("*") for figure in figures), default=0)
    return (width - _PADDING + _CHARACTER * (max(wholes, default=0) - after - stars / 2 + 1)) / 2


def _add_header(grid: Any, table: Table) -> None:
    if spans := table.spans:
        cells = grid.add_row().cells
        for span in spans:
            paragraph = _centred(cells[span.start].merge(cells[span.stop - 1]), printable(span.text))
            if span.text:  # under the paragraph, not the cell, so that neighbours' rules do not join
                paragraph._p.pPr.insert(0, borders := OxmlElement("w:pBdr"))
                borders.append(_line("bottom", _THIN))
    for cell, title in zip(grid.add_row().cells, table.lines[0], strict=True):
        _centred(cell, title)
    _rule(grid.rows[0], "top", _THICK)
    for row in grid.rows:
        row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # repeated on each page


def _add_body(grid: Any, table: Table, aligned: Container[tuple[int, int]], points: list[Pt]) -> None:
    for k, (name, *texts) in enumerate(table.lines[1:]):
        row = grid.add_row()
        first, *cells = row.cells
        first.text = name
        for column, (cell, text) in enumerate(zip(cells, texts, strict=True), 1):
            if (k, column) in aligned:
                _add_figure(cell.paragraphs[0], text, points[column])
            else:
                _centred(cell, _with_minus(text))
        if k in (0, *table.rules):
            _rule(row, "top", _THIN)
    _rule(grid.rows[-1], "bottom", _THICK)


def _add_figure(paragraph: Any, text: str, point: Pt) -> None:
    """In a cell, a decimal tab stop aligns the text with no tab typed."""
    paragraph.paragraph_format.tab_stops.add_tab_stop(point, WD_TAB_ALIGNMENT.DECIMAL)
    paragraph.add_run(_with_minus(text))


def _with_minus(text: str) -> str:
    return text.replace("-", "−") if _FIGURES.fullmatch(text) else text


def _centred(cell: Any, text: str) -> Any:
    cell.text = text
    (paragraph,) = cell.paragraphs
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
    return paragraph


def _rule(row: Any, side: str, thickness: int) -> None:
    """python-docx has no interface for borders."""
    for cell in row._tr.tc_lst:
        properties = cell.get_or_add_tcPr()
        if (borders := properties.find(qn("w:tcBorders"))) is None:
            properties.append(borders := OxmlElement("w:tcBorders"))
        borders.append(_line(side, thickness))


def _line(side: str, thickness: int) -> Any:
    return OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): str(thickness), qn("w:color"): "auto"})
