"""Absorbed slopes beside fixest. It is run as benchmarks.panels is."""

from functools import partial

from benchmarks.measuring import best, duration, header, row
from benchmarks.panels import beside, fixest, growth, ours, panel, run


def peers(without):
    data = panel(100_000)
    header("Effects", "leastwise", "Digits guaranteed", "fixest")
    for effects in ("worker[year]", "worker[year] + year", "worker[year] + firm"):
        formula = f"y ~ x0 | {effects}"
        seconds, (fit, _) = best(partial(ours, formula, data))
        row(effects, duration(seconds), fit.digits or "", beside(fixest, formula, data, seconds, fit.coef, without))


if __name__ == "__main__":
    run({"peers": peers, "growth": lambda _: growth("y ~ x0 | worker[year] + year")})
