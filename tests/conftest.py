import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import leastwise as lw
from leastwise.command.actions import perform
from leastwise.command.arguments import parse_arguments
from leastwise.design.rows import Rows

os.environ["MPLBACKEND"] = "agg"

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=1500)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent
CASES = ROOT.parent / "shared" / "cases"


@pytest.fixture
def shared_data():
    if not CASES.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return CASES / "data"


@pytest.fixture
def altitude():
    return ROOT / "examples" / "altitude.csv"


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def command():
    """Runs the real command in a process of its own."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "leastwise", *map(str, arguments)]
        return subprocess.run(line, **{"capture_output": True, "encoding": "utf-8", "timeout": 120} | options)

    return run


@pytest.fixture
def run(capsys):
    """Runs the command in this process, which is far quicker."""

    def run(*arguments):
        words, status, error = list(map(str, arguments)), 0, ""
        try:
            perform(parse_arguments(words), words)
        except lw.LeastwiseError as refusal:
            status, error = 1, f"Error: {refusal}\n"
        except SystemExit as ending:
            status = ending.code
        printed = capsys.readouterr()
        return subprocess.CompletedProcess(words, status, printed.out, printed.err + error)

    return run


@pytest.fixture
def passes(monkeypatch):
    """For each pass made over the rows, whether it was a precise one."""
    made, fold = [], Rows.fold

    def counting(rows, summarise, merge, precise, **options):
        made.append("precise" if precise else "fast")
        return fold(rows, summarise, merge, precise, **options)

    monkeypatch.setattr(Rows, "fold", counting)
    return made


@pytest.fixture
def small_batches(monkeypatch):
    """Makes a few hundred rows many batches, in every source."""
    monkeypatch.setattr("leastwise.data.text.delimited.BATCH_BYTES", 256)
    monkeypatch.setattr("leastwise.data.files.BATCH_BYTES", 256)
    monkeypatch.setattr("leastwise.data.text.decoding._TAIL_BYTES", 200)
    monkeypatch.setattr("leastwise.data.text.delimited._HEAD_BYTES", 64)
    monkeypatch.setattr("leastwise.data.batch.BATCH_CELLS", 1)
    monkeypatch.setattr("leastwise.design.tables._MOST_ENLARGED", 1)
    monkeypatch.setattr("leastwise.design.arrays._BLOCK_CELLS", 300)
