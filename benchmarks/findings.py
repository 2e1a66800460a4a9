"""How often each finding appears, on clean tables and where its assumption is broken."""

import sys

import numpy as np

import leastwise as lw

SIZES = (6, 30, 1000)


def bent(x, noise):
    """A calibration that falls 15% short of its line at the top, measured to 0.3% of its range."""
    share = (x - x.min()) / np.ptp(x)
    return share - 0.15 * share**2 + 0.003 * noise


# y, from evenly spaced x and standard normal noise.
BREAKS = {
    "curvature": bent,
    "outlier": lambda x, noise: x + noise + 20 * (np.arange(len(x)) == len(x) // 2),
    "unequal_variance": lambda x, noise: x + noise * 10 ** (x / x.max()),
    "autocorrelation": lambda x, noise: x + np.convolve(noise, 0.8 ** np.arange(30))[: len(x)],
    "non_normal": lambda x, noise: x + np.exp(noise),
}


def kinds(x, y):
    return {finding.kind for finding in lw.fit_xy(x, y).diagnose((x, y)).findings}


def power(kind, rows, runs):
    x, noises = np.arange(1.0, rows + 1), np.random.default_rng(0).normal(size=(runs, rows))
    return np.mean([kind in kinds(x, BREAKS[kind](x, noise)) for noise in noises])


def false_alarms(rows, predictors, runs):
    random = np.random.default_rng(1)
    tables = (random.normal(size=(rows, predictors + 1)) for _ in range(runs))
    return [kinds(table[:, 1:], table.sum(axis=1)) for table in tables]


def main(runs=2000):
    clean = {rows: false_alarms(rows, 1, runs // 2) + false_alarms(rows, 2, runs // 2) for rows in SIZES}
    print("| Finding | " + " | ".join(f"{rows:,} rows" for rows in SIZES) + " |\n|---|--:|--:|--:|")
    for kind in BREAKS:
        cells = (f"{power(kind, n, runs):.0%} / {np.mean([kind in each for each in clean[n]]):.1%}" for n in SIZES)
        print(f"| {kind} | {' | '.join(cells)} |")
    print("| any, on a clean table | " + " | ".join(f"{np.mean(list(map(bool, clean[n]))):.1%}" for n in SIZES) + " |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
