import base64
import json
import os
import re
import shlex
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest

import leastwise as lw

NAMES = "海拔,$x^$,[red],<script>alert(1)</script>\n"
# Appended to a copy of the report, to say what the browser made of it.
PROBE = """<script>addEventListener("load", () => { document.title = JSON.stringify({
    text: document.body.innerText, widths: [...document.images].map(image => image.naturalWidth),
    scripts: document.scripts.length - 1, overflow: document.documentElement.scrollWidth > innerWidth,
    requests: performance.getEntriesByType("resource").map(entry => entry.name)}) })</script>"""


def in_chromium(page, profile):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not installed")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--no-first-run", "--enable-logging=stderr", "--window-size=500,800", "--dump-dom"]
    flags += [f"--disable-{feature}" for feature in quiet]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    run = subprocess.run(
        [browser, *flags, f"--user-data-dir={profile}", page.as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=True,
    )
    return run.stdout, [line for line in run.stderr.splitlines() if "CONSOLE" in line]


def test_the_report_in_a_browser(command, write, altitude, tmp_path):
    rows = [
        f"{line.split(',')[1]},{line.split(',')[0]},{k % 2},{k % 3}\n"
        for k, line in enumerate(altitude.read_text().splitlines()[1:])
    ]
    data, page = write(NAMES + "".join(rows)), tmp_path / "report.html"
    assert command("fit", data, "海拔 ~ .", "--report", page).returncode == 0
    dom, console = in_chromium(page, tmp_path / "profile")
    assert console == []  # where the page's own policy would report any attempt at a request
    assert "<script" not in dom

    unguarded = re.sub(r"<meta http-equiv[^>]*>", "", page.read_text("utf-8"))
    dom, console = in_chromium(write(unguarded + PROBE, "probe.html"), tmp_path / "profile")
    seen, fit = json.loads(unescape(re.search("<title>(.*?)</title>", dom)[1])), lw.fit("海拔 ~ .", data)
    assert (console, seen["requests"], seen["scripts"], seen["overflow"]) == ([], [], 0, False)
    assert len(seen["widths"]) == 7
    assert all(seen["widths"])
    for wanted in (
        *NAMES.strip().split(","),
        *(f"{value:.6g}" for value in (*fit.coef, *fit.stderr, fit.r2)),
        "do not show that",
    ):
        assert wanted in seen["text"]


def test_the_command_in_the_report_makes_it_again(command, altitude, tmp_path):
    page = tmp_path / "a report.html"
    lw.fit("temperature ~ height", altitude, lags=1, level=0.9).report(altitude, page, at={"height": 8000})
    first = page.read_text("utf-8")
    page.unlink()
    assert command(*shlex.split(unescape(re.search("<pre>(.*)</pre>", first)[1]))[1:]).returncode == 0
    assert page.read_text("utf-8") == first
    assert "Where height is 100 higher, temperature is 0.657 lower (90% interval" in first
    assert b"-39.832" in base64.b64decode(re.search('base64,([^"]*)', first)[1])


@pytest.mark.parametrize("method", ["exact", "gd", "sgd"])
def test_a_report_on_many_rows_stays_small(tmp_path, method):
    X = np.random.default_rng(0).normal(size=(200_000, 3))
    lw.fit_xy(X[:, 1:], X[:, 0], method=method).report((X[:, 1:], X[:, 0]), page := tmp_path / "r.html")
    assert page.stat().st_size < 1_000_000
    assert "lw.fit_xy(X, y" in page.read_text("utf-8")


def test_a_report_is_not_given_another_formats_name(altitude, tmp_path):
    with pytest.raises(lw.LeastwiseError, match=r"End the name in \.html"):
        lw.fit("temperature ~ height", altitude).report(altitude, tmp_path / "report.pdf")
    assert not (tmp_path / "report.pdf").exists()
