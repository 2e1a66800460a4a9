"""The README's first command as a whole process, and whose imports take its time."""

import subprocess
import sys
from collections import Counter

from benchmarks.measuring import command, duration, header, row

ARGUMENTS = ["fit", "examples/altitude.csv", "temperature ~ height", "--at", "height=8000"]
PACKAGES = ("leastwise", "numpy", "polars", "scipy")

whole, least = command(*ARGUMENTS, runs=7)[0], {}
for _ in range(7):
    line = [sys.executable, "-X", "importtime", "-m", "leastwise", *ARGUMENTS]
    for text in subprocess.run(line, capture_output=True, text=True, check=True).stderr.splitlines()[1:]:
        own, _, module = map(str.strip, text.removeprefix("import time:").split("|"))
        least[module] = min(least.get(module, float("inf")), int(own) / 1e6)
shares = Counter()
for module, seconds in least.items():
    shares[module.partition(".")[0]] += seconds
header("The whole command", *(f"Importing {name}" for name in PACKAGES))
row(duration(whole), *(duration(shares[name]) for name in PACKAGES))
