"""The diagnostic plots."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from leastwise.output.plots import style
from leastwise.output.plots.sample import EXTREMES, SIZE, Sample
from leastwise.support.arrays import Floats

_LABELLED = 3


def _trend(ax: Axes, sample: Sample, values: Floats) -> None:
    """Means over equal shares of the random rows, which the extremes would bias."""
    rows = sample.random_rows[np.isfinite(values[sample.random_rows])]
    if len(rows) >= 30:
        groups = np.array_split(rows[np.argsort(sample["fitted"][rows])], min(len(rows) // 10, 12))
        x, y = ([each[group].mean() for group in groups] for each in (sample["fitted"], values))
        ax.plot(x, y, color=style.VERMILION, linewidth=1.6)
    ax.locator_params(axis="x", nbins=6)


def against_fitted(ax: Axes, sample: Sample) -> None:
    """Weighted, if the fit was: only those should have one spread."""
    name = "weighted residual" if "weighted residual" in sample.columns else "residual"
    style.points(ax, sample["fitted"], sample[name], total=sample.total)
    ax.axhline(0, color=style.BLACK, linewidth=1)
    _trend(ax, sample, sample[name])
    style.label(ax, "Residuals against fitted", "fitted value", name, sample.caption)


def normal_quantiles(ax: Axes, sample: Sample) -> None:
    values = np.sort(sample["standardised"][sample.random_rows])
    values = values[np.isfinite(values)]
    shares = (np.arange(len(values)) + 0.5) / max(len(values), 1)
    if sample.total > SIZE and len(values):  # the extremes' ranks among all the rows are known exactly
        ordered = np.sort(sample["standardised"][np.isfinite(sample["standardised"])])
        inner = (values > ordered[EXTREMES - 1]) & (values < ordered[-EXTREMES])
        tail = (np.arange(EXTREMES) + 0.5) / sample.total
        values = np.concatenate([ordered[:EXTREMES], values[inner], ordered[-EXTREMES:]])
        shares = np.concatenate([tail, shares[inner], 1 - tail[::-1]])
    style.points(ax, ndtri(shares), values, total=sample.total)
    ax.axline((0, 0), slope=1, color=style.BLACK, linewidth=1)
    style.label(ax, "Normal Q–Q", "normal quantile", "standardised residual", sample.caption)


def histogram(ax: Axes, sample: Sample) -> None:
    values = sample["standardised"][sample.random_rows]
    values = values[np.isfinite(values)]
    reach = max(3.5, float(np.abs(values).max(initial=0)))
    if len(values):
        bins = int(np.clip(len(values) ** (1 / 3) * reach, 7, 80))
        ax.hist(values, bins, range=(-reach, reach), density=True, color=style.SKY, edgecolor="white", linewidth=0.4)
    grid = np.linspace(-reach, reach, 400)
    ax.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), color=style.BLACK, linewidth=1.4)
    caption = f"A random {SIZE:,} of {sample.total:,} rows" if sample.total > SIZE else ""
    style.label(ax, "Residuals under the fitted Gaussian", "standardised residual", "density", caption)


def scale_location(ax: Axes, sample: Sample) -> None:
    roots = np.sqrt(np.abs(sample["standardised"]))
    style.points(ax, sample["fitted"], roots, total=sample.total)
    _trend(ax, sample, roots)
    style.label(ax, "Scale–location", "fitted value", "√|standardised residual|", sample.caption)


def leverage(ax: Axes, sample: Sample) -> None:
    x, y = sample["leverage"], sample["standardised"]
    style.points(ax, x, y, total=sample.total)
    ax.axhline(0, color=style.BLACK, linewidth=1)
    top = np.argsort(-sample["cooks"])[:_LABELLED]
    top = top[np.isfinite(sample["cooks"][top])]
    ax.scatter(x[top], y[top], 70, facecolors="none", edgecolors=style.VERMILION, linewidths=1.2, zorder=3)
    ax.margins(0.08, 0.1)
    ax.locator_params(axis="x", nbins=5)
    (left, right), (bottom, ceiling) = ax.get_xlim(), ax.get_ylim()
    height, gap = -np.inf, 0.06 * (ceiling - bottom)
    for above, row in zip(range(len(top), 0, -1), top[np.argsort(y[top])], strict=True):
        height = min(max(y[row], height + gap), ceiling - above * gap)  # clear of the one below, and of the caption
        side = -1 if x[row] > (left + right) / 2 else 1
        ax.text(
            x[row] + side * 0.03 * (right - left),
            height,
            f"{sample['line'][row]}",
            fontsize=8,
            va="center",
            ha="right" if side < 0 else "left",
            bbox={"facecolor": "white", "alpha": 0.7, "edgecolor": "none", "pad": 0.5},
        )
    style.label(ax, "Leverage, with influential rows numbered", "leverage", "standardised residual", sample.caption)


PANELS = (against_fitted, normal_quantiles, histogram, scale_location, leverage)
