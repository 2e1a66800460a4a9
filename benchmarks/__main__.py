"""Runs the sections named, or all of them, each in a process of its own. Prints Markdown tables."""

import os
import subprocess
import sys

SECTIONS = (
    "formulas",
    "predicting",
    "starting",
    "arrays",
    "avx2",
    "variants",
    "digits",
    "files",
    "models",
    "panels",
    "trends",
    "bootstrap",
    "penalties",
    "ames",
    "groups",
    "terms",
    "resistant",
    "findings",
    "intervals",
    "forecasts",
    "descent",
    "cluster",
    "growth",
)
# These can hold the peers back, or slow every import.
UNFAIR = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
HELD_TO_AVX2 = {
    "LEASTWISE_KERNEL": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}

for section in sys.argv[1:] or SECTIONS:
    if section not in SECTIONS:
        sys.exit(f"The sections are {', '.join(SECTIONS)}.")
    environment = {name: value for name, value in os.environ.items() if name not in UNFAIR}
    module = "arrays" if section == "avx2" else section
    print(f"\n## {section}", flush=True)
    subprocess.run(
        [sys.executable, "-m", f"benchmarks.{module}"],
        env=environment | (HELD_TO_AVX2 if section == "avx2" else {}),
        check=True,
    )
