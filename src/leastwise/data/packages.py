"""The files of Stata, SPSS and SAS, through pyreadstat."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from leastwise.data.batch import Batch, Header, Part, Selection
from leastwise.data.frames import ColumnsPart
from leastwise.data.header import locate
from leastwise.data.series import in_declared_order
from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable

_READERS = {"Stata": "read_dta", "SPSS": "read_sav", "SAS": "read_sas7bdat", "SAS transport": "read_xport"}


class PackageTable(Part):
    """The columns asked for are held in memory, since some of these formats can be read only from the start."""

    def __init__(self, path: str, package: str, encoding: str | None) -> None:
        self.path, self.package, self.encoding = path, package, encoding
        self.metadata = self._read(metadataonly=True)[1]

    def _read(self, **options: Any) -> tuple[pl.DataFrame, Any]:
        try:
            import pyreadstat
        except ImportError:
            raise LeastwiseError(
                f"{printable(self.path)} is a {self.package} file, which needs an extra. "
                'Install it: pip install ".[stats]" in a clone.'
            ) from None
        try:
            read = getattr(pyreadstat, _READERS[self.package])
            return read(self.path, encoding=self.encoding, output_format="polars", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
            raise LeastwiseError(
                f"{printable(self.path)} is not a readable {self.package} file ({printable(error)}). "
                "Get it again, or export it as CSV."
            ) from None

    def header(self, names: Sequence[str]) -> Header:
        return Header(list(self.metadata.column_names))

    def batches(self, selection: Selection) -> Iterator[Batch]:
        header = self.header(()).names
        asked = {
            header[k]: name for k, name in zip(locate(selection.names, header, self.path), selection.names, strict=True)
        }
        frame = self._read(usecols=None if selection.whole_rows or not asked else list(asked))[0]
        columns = frame.to_dict()
        for name, labels in self.metadata.variable_value_labels.items():
            if name in columns and asked.get(name) not in selection.numbers:
                columns[name] = _labelled(columns[name].alias(""), labels)
        return ColumnsPart(columns, list(columns.values()).__getitem__, self.path).batches(selection)


def _labelled(codes: pl.Series, labels: dict[Any, str]) -> pl.Series:
    """A category in the order of its codes, if each has a label of its own. Labels on a few values only annotate."""
    used = sorted(codes.drop_nulls().unique())
    if not used or len({labels[code] for code in used if code in labels}) < len(used):
        return codes
    levels = [labels[code] for code in used]
    return in_declared_order(codes.replace_strict(used, levels, default=None, return_dtype=pl.String), levels)
