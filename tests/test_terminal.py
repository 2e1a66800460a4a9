"""Users' text cannot drive a terminal, and is exact in a pipe."""

import os
import subprocess
import sys
import unicodedata
from contextlib import suppress

import pytest

import leastwise as lw

pty = pytest.importorskip("pty")
LEVEL, NAME = "b\x1b[31m\x07\x9b\u202e\tz", "g\x1b]0;\u2066h"


@pytest.fixture
def folder(write, tmp_path):
    rows = (f'{k % 7 + k / 3},{k},"{LEVEL if k % 2 else "a"}"\n' for k in range(20))
    lw.fit("y ~ .", write(f"y,x,{NAME}\n" + "".join(rows))).save(tmp_path / "m.json")
    return tmp_path


def on_terminal(folder, *words):
    """Also checks that no control arrives, but for the progress bar's, which a dumb terminal does not get."""
    ours, theirs = pty.openpty()
    line, environment = [sys.executable, "-m", "leastwise", *words], os.environ | {"TERM": "dumb", "PYTHONUTF8": "1"}
    with subprocess.Popen(line, stdout=theirs, stderr=theirs, cwd=folder, env=environment) as process:
        os.close(theirs)
        received = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while more := os.read(ours, 4096):
                received += more
    os.close(ours)
    text = received.decode().replace("\r\n", "\n")
    assert {c for c in text if unicodedata.category(c) in ("Cc", "Cf")} == {"\n"}
    return process.returncode, text


@pytest.mark.parametrize(
    ("words", "status", "expected"),
    [
        (["fit", "data.csv", "y ~ .", "y ~ x"], 0, r"\x1b[31m"),
        (["fit", "data.csv", "y ~ x", "--by", NAME], 0, r"\u202e"),
        (["fit", "data.csv", "y ~ x", f"--{LEVEL}"], 2, r"\x9b"),
        (["show", "m.json", "--json"], 0, r"\u001b[31m"),
        (["show", "m.json", "--sql"], 1, "> expression.txt"),
        (["show", "m.json", "--excel"], 1, "Error"),
        (["score", "m.json", LEVEL], 1, r"\x1b"),
        (["predict", "m.json", "data.csv"], 0, "spelt out"),
        (["predict", "m.json", "data.csv", "-o", "/dev/stdout"], 0, r"b\x1b[31m\x07\x9b\u202e\tz"),
    ],
)
def test_a_terminal_gets_no_control(folder, words, status, expected):
    found, text = on_terminal(folder, *words)
    assert (found, expected in text) == (status, True), text


def test_a_plain_expression_is_shown(altitude, tmp_path):
    (fit := lw.fit("temperature ~ height", altitude)).save(tmp_path / "m.json")
    assert fit.to_sql() in on_terminal(tmp_path, "show", "m.json", "--sql")[1]


def test_a_pipe_gets_the_exact_text(folder, run, command):
    narrow = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert command("show", folder / "m.json", "--sql", env=narrow).stdout == lw.load(folder / "m.json").to_sql() + "\n"
    assert LEVEL in run("predict", folder / "m.json", folder / "data.csv").stdout
