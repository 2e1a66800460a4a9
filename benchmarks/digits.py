"""Correct digits on hard tables, against rational arithmetic, and the chart of speed against digits."""

from pathlib import Path
from runpy import run_path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from benchmarks.measuring import best, header, problem, row
from benchmarks.peers import PEERS, leastwise

ROOT = Path(__file__).parent.parent
# By its path, because other packages install a top-level "tests".
digits, exact_fit, hard_tables = map(run_path(ROOT / "tests" / "truth.py").get, ("digits", "exact_fit", "hard_tables"))
TOOLS = {"leastwise": leastwise} | PEERS


def correct_digits(tool, X, y):
    try:
        found = np.array(tool(X, y)(), float)
    except (ValueError, pl.exceptions.PolarsError):
        return 0.0
    return float(np.clip(digits(found, exact_fit(X.T, y).coef), 0, 16) + 0.0) if np.isfinite(found).all() else 0.0


header("Table", *TOOLS)
scores = []
for name, (X, y) in hard_tables().items():
    scores.append([correct_digits(tool, X, y) for tool in TOOLS.values()])
    row(name, *(f"{score:.1f}" for score in scores[-1]))

figure = Figure((6.4, 4), layout="constrained")
ax, (X, y) = figure.add_subplot(xscale="log"), problem(5_000_000, 10)
for (name, tool), column in zip(TOOLS.items(), np.transpose(scores), strict=True):
    (call := tool(X, y))()  # so that no tool is timed on its first use of the memory
    milliseconds, colour = 1e3 * best(call)[0], "#D55E00" if tool is leastwise else "#0072B2"
    ax.scatter([milliseconds] * len(column), column, 14, colour, alpha=0.35, linewidths=0)
    ax.scatter(milliseconds, column.mean(), 60, colour, marker="D")
    side, offset = ("right", (-8, 0)) if name == "polars-ds" else ("left", (8, 0))  # it is beside Intel's
    ax.annotate(name, (milliseconds, column.mean()), offset, textcoords="offset points", ha=side, va="center", size=9)
ax.set(xlabel="milliseconds to fit 5M × 10", ylabel="correct digits on the hard tables", ylim=(-0.7, 16.9))
ax.set_xlim(right=3 * ax.get_xlim()[1])
ax.set_title("Speed against correct digits: each table, and their mean (◆)", loc="left", fontsize=11)
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(ROOT / "docs" / "images" / "speed-and-digits.png", dpi=110)
