"""LaTeX tables compile, and lose no character."""

import shutil
import subprocess

import numpy as np
import pytest

import leastwise as lw
from leastwise.output import latex
from leastwise.support.tables import Table


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("≥65 µg", r"$\geq$65 $\mu$g"),
        ("CO₂ m⁻¹", r"CO\textsubscript{2} m\textsuperscript{$-$}\textsuperscript{1}"),
        ("é e\u0301 β\u0302", r"\'{e} \'{e} $\hat{\beta}$"),
        ("1½ a--b", r"1$\frac{1}{2}$ a-{}-b"),
        ("й", r"\leastwisechar{0439}{й}"),
    ],
)
def test_text_becomes_commands(text, expected):
    assert latex.latex_text(text) == expected


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex", "lualatex"])
def test_tables_compile(engine, tmp_path):
    if not (shutil.which(engine) and shutil.which("pdftotext")):
        pytest.skip(f"needs {engine} and pdftotext")
    random = np.random.default_rng(0)
    labels = ["0", "≥65", "μg", "CO₂", "中😀", "<a|b>", 'z"q"']
    data = {"y": random.normal(size=70), "g": labels * 10}
    fits = [lw.fit("y ~ g", data), lw.fit("y ~ g", data, method=lw.Lasso(0.01))]
    every = "".join(
        [*latex._CHARACTERS, *map(chr, [*range(0xA0, 0x460), *range(0x1EA0, 0x1F00), *range(0x2010, 0x2200)])]
    )
    rows = [[every[k : k + 6], ""] for k in range(0, len(every), 6)] + [["[x]", ""], ["*y", ""]]
    tables = [lw.table(fits, stars=True).to_latex(), fits[0].to_latex()]
    raw = {
        "headings": ["a_b", lw.Latex("$a_b$")],
        "rows": {lw.Latex("[$k$]"): [1, -1]},
        "notes": lw.Latex(r"\emph{raw}"),
    }
    tables += [lw.table(fits, intervals=True, **raw).to_latex()]
    tables += [latex.latex_table(Table(["", ""], rows[k : k + 30])) for k in range(0, len(rows), 30)]
    body = "\n\n".join(tables)
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "t.tex").write_text(source, encoding="utf-8")
    done = subprocess.run(
        [engine, "-interaction=nonstopmode", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-1500:].decode(errors="replace")
    assert b"Missing character" not in (tmp_path / "t.log").read_bytes()
    shown = subprocess.check_output(["pdftotext", "t.pdf", "-"], cwd=tmp_path, encoding="utf-8").replace(" ", "")
    assert [
        text for text in ("α=0.01", "≥65", "[U+4E2D][U+1F600]", "<a|b>", '"q"', "[x]", "*y", "[k]") if text not in shown
    ] == []
