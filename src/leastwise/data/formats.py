"""A file's format, by its first bytes."""

import re

from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable

_READ = {
    "Parquet": rb"PAR1[^\w,;\t| \r\n]",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "SPSS": rb"\$FL[23]",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
}
_SAVE = "Save it as CSV or Parquet"
_LOAD = "Read it with {} and pass the frame, or save it as CSV or Parquet"
_NOT_READ = {
    rb"ARROW1\0|FEA1|\xff\xff\xff\xff": ("an Arrow (Feather) file", _LOAD.format("polars.read_ipc")),
    rb"SQLite format 3\0": ("an SQLite database", f"In Python, pass a cursor that has run a SELECT. {_SAVE} otherwise"),
    rb".{8}DUCK.\0": ("a DuckDB database", f"In Python, pass a query's result. {_SAVE} otherwise"),
    rb"ORC[\0-\x08\n-\x1f]": ("an ORC file", _SAVE),
    rb"Obj\x01": ("an Avro file", _SAVE),
    rb"\x89HDF|CDF[\x01\x02\x05]": ("an HDF5 or netCDF file", _SAVE),
    rb"RD[XAB][23]\n|X\n\0\0\0[\x02\x03]": ("an R data file (RDS or RData)", _SAVE),
    rb"MATLAB \d": ("a MATLAB file", _SAVE),
    rb"\x93NUMPY": ("a NumPy array", "Load it with numpy.load and use fit_xy"),
    rb"\x80[\x02-\x05]": ("a Python pickle", _SAVE),
    rb"\(\xb5/\xfd": ("compressed with Zstandard", "Unpack it, or pipe it in: zstd -dc FILE | leastwise fit -"),
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22M\x18": ("a 7-Zip, RAR or LZ4 archive", "Unpack it"),
    rb".{257}ustar[\0 ]": ("a tar archive", "Unpack it"),
    rb"%PDF-|\x89PNG|\xff\xd8\xff": ("a PDF or a picture", "Get the table itself, as CSV"),
    rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:': ("JSON", _LOAD.format("polars.read_json or read_ndjson")),
    rb"(?i)\s*(?:%[^\n]*\n\s*)*+@relation\s": ("an ARFF file", _LOAD.format("scipy.io.arff.loadarff")),
    rb"(?i)\s*<(?:\?xml|!doctype|html|table)[\s>]": (
        "an HTML or XML page",
        "Open it in a spreadsheet, and save as CSV",
    ),
}


def format_of(start: bytes) -> str:
    return next((name for name, mark in _READ.items() if re.match(mark, start)), "text")


def refuse_other_formats(start: bytes, origin: str) -> None:
    """`start` has been unpacked, if the file is compressed."""
    if (name := format_of(start)) != "text":
        raise LeastwiseError(
            f"A {name} file cannot be read from {printable(origin)}, which is compressed or a stream. "
            "Give the path of the file itself."
        )
    for mark, (what, remedy) in _NOT_READ.items():
        if re.match(mark, start, re.DOTALL):
            raise LeastwiseError(f"{printable(origin)} is {what}, which leastwise does not read. {remedy}.")
