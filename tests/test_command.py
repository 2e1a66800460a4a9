import contextlib
import csv
import gzip
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import polars as pl
import pytest

import leastwise as lw

MODEL = "temperature ~ height"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits and terminals")


@pytest.fixture
def model(altitude, tmp_path):
    lw.fit(MODEL, altitude).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_fit_save_and_show(command, altitude, tmp_path):
    fitted = command("fit", altitude, MODEL, "--save", tmp_path / "m.json", "--errors", "HC1")
    assert (fitted.returncode, fitted.stderr) == (0, "")
    assert command("show", tmp_path / "m.json").stdout == fitted.stdout
    assert (
        json.loads(command("show", tmp_path / "m.json", "--json").stdout)
        == lw.fit(MODEL, altitude, errors="hc1").to_dict()
    )


def test_version_names_the_kernel(command):
    assert command("--version").stdout == f"leastwise {lw.__version__} (kernel: {lw.kernel_name()})\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--at", "hieght=1"], 1, "Did you mean 'height'"),
        (["--at", "height=tall"], 1, "'tall'"),
        (["--at", "height="], 1, "no value"),
        (["--save", "no/such/m.json"], 1, "folder does not exist"),
        (["--plot", "a.gif"], 1, ".png"),
        (["--at", "8000"], 2, "NAME=VALUE"),
        (["--level", "95"], 2, "0.95"),
        (["--learning-rate", "1"], 2, "--method gd"),
        (["--errors", "cluster"], 2, "--cluster"),
        (["--save", "a", "--report", "./a"], 2, "different files"),
    ],
)
def test_exit_status(command, altitude, tmp_path, arguments, status, message):
    run = command("fit", altitude, MODEL, *arguments, cwd=tmp_path)
    assert (run.returncode, run.stdout, os.listdir(tmp_path)) == (status, "", [])
    assert message in run.stderr
    assert "Traceback" not in run.stderr


def test_standard_input_even_when_it_is_needed_twice(command, altitude):
    options = [MODEL, "--json", "--errors", "hc3", "--diagnose"]
    piped = command("fit", "-", *options, input=gzip.compress(altitude.read_bytes()), encoding=None)
    expected = json.loads(command("fit", altitude, *options).stdout)
    assert [json.loads(piped.stdout)[key] for key in ("terms", "anova")] == [expected["terms"], expected["anova"]]


def test_names_stay_text_under_any_locale(command, write):
    path = write('海拔,[red],$x^$,"\x1b[2Ja,b"\n1,2,3,x\n2,3,1,"y,z"\n4,1,1,x\n3,7,2,"y,z"\n5,5,5,x\n9,1,4,x\n')
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    shown = command("fit", path, "海拔 ~ .", env=ascii_locale).stdout
    assert all(name in shown for name in ("海拔 = ", "[red]", "$x^$", r"\x1b[2Ja,b[y,z]"))
    assert "\x1b" not in shown


def test_a_point_may_hold_commas(command, write):
    path = write('y,x,g\n1,0,"a,b"\n2,1000,"a,b"\n5,0,c\n6,1000,c\n')
    point = json.loads(command("fit", path, "y ~ x + g", "--at", "g=a,b,x=2,000", "--json").stdout)["predictions"][0]
    assert point["estimate"] == 3


def test_predict_keeps_every_row_and_column(command, model, write):
    path = write('Next month\nsite;HEIGHT;site;prediction\n007;8000;=1+1;-1,5\n\n@a;;-2+3;+1\n;;;\n"x\ny";1000,5;;-\n')
    run = command("predict", model, path, "--interval", "confidence")
    header, *rows = csv.reader(io.StringIO(run.stdout), delimiter=";")
    assert header == ["site", "HEIGHT", "site_3", "prediction", "prediction_2", "prediction_low", "prediction_high"]
    assert [row[:4] for row in rows] == [
        ["007", "8000", "'=1+1", "-1,5"],
        ["'@a", "", "'-2+3", "+1"],
        [""] * 4,
        ["x\ny", "1000,5", "", "-"],
    ]
    fit, new = lw.load(model), {"height": [8000, None, None, 1000.5]}
    np.testing.assert_equal(
        [[float(cell.replace(",", ".") or "nan") for cell in row[4:]] for row in rows],
        np.column_stack([fit.predict(new), fit.predict_interval(new, "confidence")]),
    )
    assert "No prediction for 2" in run.stderr
    assert "1 row outside the fitted range" in run.stderr


def test_predictions_as_parquet(model, write, tmp_path, small_batches):
    path = write("height,code,late,=x\n" + "1000,007,1,a\n" * 99 + ",8,1.5,b\n")
    assert lw.load(model).write_predictions(path, tmp_path / "out.parquet").rows == 100
    assert pl.read_parquet(tmp_path / "out.parquet")[-2:].rows() == [
        (1000, "007", 1, "a", pytest.approx(6.148666666666667)),
        (None, "8", 1.5, "b", None),
    ]
    lw.load(model).write_predictions(tmp_path / "out.parquet", tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text().startswith("height\tcode\tlate\t'=x\tprediction\tprediction_2\n")


def test_predictions_for_parts_and_for_no_rows(model, write, tmp_path):
    write("id,height\n1,0\n", "parts/1.csv")
    write("Height,id\n0,2\n", "parts/2.csv")
    lw.load(model).write_predictions(tmp_path / "parts", output := io.BytesIO())
    assert [row[:2] for row in csv.reader(io.StringIO(output.getvalue().decode()))] == [
        ["id", "height"],
        ["1", "0"],
        ["2", "0"],
    ]
    lw.load(model).write_predictions(write("id,height\n"), output := io.BytesIO())
    assert output.getvalue() == b"id,height,prediction\n"


def test_no_output_replaces_an_input(command, model, write, altitude, tmp_path):
    data = write(altitude.read_bytes())
    (tmp_path / "link.csv").symlink_to(data)
    before = data.read_bytes(), model.read_bytes()
    with data.open() as redirected:
        runs = [
            command("fit", data, MODEL, "--save", tmp_path / "link.csv"),
            command("fit", "-", MODEL, "--report", data, stdin=redirected),
            command("predict", model, tmp_path / "d*.csv", "--output", data),
            command("predict", model, data, "--output", model),
        ]
    assert all(run.returncode == 1 and "is an input" in run.stderr for run in runs)
    with pytest.raises(lw.LeastwiseError, match="is an input"):
        lw.fit(MODEL, data).save(data)
    assert (data.read_bytes(), model.read_bytes()) == before


def test_a_late_error_leaves_the_earlier_output_whole(model, write, tmp_path, small_batches):
    output = write("earlier", "out/scores.csv")
    with pytest.raises(lw.LeastwiseError, match="line 202"):
        lw.load(model).write_predictions(write("height\n" + "1\n" * 200 + "oops\n"), output)
    assert (os.listdir(output.parent), output.read_text()) == (["scores.csv"], "earlier")


@posix
@pytest.mark.parametrize("name", ["m.json", "scores.csv", "scores.parquet"])
def test_a_full_disk_leaves_the_earlier_file_whole(command, altitude, model, write, name):
    import resource

    output = write("earlier", f"out/{name}")
    arguments = ("fit", altitude, MODEL, "--save") if name == "m.json" else ("predict", model, altitude, "--output")
    run = command(
        *arguments,
        output,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert (run.returncode, os.listdir(output.parent), output.read_text()) == (1, [name], "earlier")
    assert run.stderr.startswith("Error: ")
    assert "cannot be written" in run.stderr


def start(*arguments, **streams):
    line = [sys.executable, "-m", "leastwise", *map(str, arguments)]
    # A test runner in the background may have inherited an ignored Ctrl-C.
    return subprocess.Popen(
        line,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **{"stdin": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
    )


@posix
@pytest.mark.parametrize(("stop", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_stop_leaves_the_earlier_file_whole(model, write, stop, status):
    output = write("earlier", "out/scores.csv")
    with start("predict", model, "-", "--output", output) as process:
        process.stdin.write(b"height\n" + b"1000\n" * 300_000)  # returns once most of it has been read
        process.send_signal(getattr(signal, stop))
        assert process.wait(30) == status
        assert b"Traceback" not in process.stderr.read()
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
    assert output.read_text() == "earlier"
    assert stop == "SIGKILL" or os.listdir(output.parent) == ["scores.csv"]


@posix
def test_a_closed_pipe_ends_quietly(model, write):
    with start("predict", model, write("height\n" + "1000\n" * 300_000), stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"height,prediction\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@posix
def test_a_long_read_shows_progress_on_a_terminal():
    (ours, theirs), steps = os.openpty(), []

    def drain():  # a full terminal would stop the command
        with suppress(OSError):
            steps.extend(iter(lambda: os.read(ours, 1 << 16), b""))

    reader = threading.Thread(target=drain, daemon=True)
    reader.start()
    with start(
        "fit", "-", "y ~ x", stderr=theirs, stdout=subprocess.PIPE, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        process.stdin.write(b"y,x\n" + b"1,2\n2,1\n" * 200_000)
        time.sleep(0.7)
        assert b"y = 3 - 1 " in process.communicate(b"1,2\n", 30)[0]
    reader.join(30)
    os.close(ours)
    drawn = b"".join(steps)
    assert b"Reading standard input" in drawn


def test_the_formula_given_first_is_a_wrong_call(command, altitude):
    result = command("fit", "temperature ~ height", altitude)
    assert (result.returncode, result.stderr.splitlines()[-1][-30:]) == (2, "DATA comes first, then FORMULA")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is always full")
def test_a_workbook_that_cannot_be_written_gets_one_error(command, altitude, tmp_path):
    (tmp_path / "full.xlsx").symlink_to("/dev/full")
    result = command("fit", altitude, "temperature ~ height", "-o", tmp_path / "full.xlsx")
    assert (result.returncode, "cannot be written" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
