"""Redraws the manual's pictures from examples/. Run `python docs/draw.py` in the repository's root."""

import io
from functools import partial

import numpy as np
import polars as pl
from matplotlib import pyplot
from PIL import Image

import leastwise as lw
from leastwise.design.new_data import rows_observed
from leastwise.inference.after import inverse, readings
from leastwise.inference.after.means import Means
from leastwise.many.plots import group_panels
from leastwise.many.questions import forecasts
from leastwise.output.plots import figures
from leastwise.output.plots.answers import answer_panels
from leastwise.output.plots.sample import draw_sample


def save(name, draw):
    """`draw` makes a pyplot figure. A palette makes the file about a third of the size."""
    figure, png = np.ravel(draw())[0].figure, io.BytesIO()
    figure.savefig(png, dpi=120 if len(figure.axes) <= 2 else 85)
    pyplot.close(figure)
    image = Image.open(png).convert("RGB").quantize(96, Image.Quantize.MAXCOVERAGE)
    image.save(f"docs/images/{name}.png", optimize=True)


def answered(fit, data, *answers):
    sample = draw_sample(fit.estimate, rows_observed(fit.estimate.design, data, {}), 0)
    return figures.on_axes(answer_panels(fit, sample, answers, {}), None)


altitude, firms, flats, sales, standards, trial = (
    pl.read_csv(f"examples/{name}.csv", try_parse_dates=True)
    for name in ("altitude", "firms", "flats", "sales", "standards", "trial")
)

save("altitude", partial(lw.fit("temperature ~ height", altitude).plot, altitude, at={"height": 8000}))
save("forecast", partial(lw.fit("log(sales) ~ date + month(date)", sales).plot, sales, forecast=12))

line = lw.fit("absorbance ~ concentration", standards, weights="1/concentration^2")
unknown = inverse.invert(line.estimate, readings.from_replicates([[0.309, 0.312, 0.309]]), {}, line.level)
save("calibration", partial(answered, line, standards, unknown))

crops = lw.fit("crop ~ fertiliser * water", trial)
means = Means(crops.estimate, "fertiliser | water", None, {}, crops.level)
save("interaction", partial(crops.plot, trial))
save("means", partial(answered, crops, trial, means.means(), means.contrasts("tukey")))

study = lw.fit("log(revenue) ~ treated:C(year, baseline=2019) | firm + year", firms, cluster="firm")
save("events", study.plot_events)

prices = lw.fit("log(price) ~ log(area) + built + district", flats, pool=10)
save("effect", partial(prices.plot_effect, "area"))
save("diagnostics", partial(prices.plot_diagnostics, flats))
lasso = lw.fit("log(price) ~ . - sold", flats, where="sold == 2024", method="lasso", fill=True, pool=10)
save("path", lasso.plot_path)

districts = flats.filter(pl.col("district").is_not_null() & (pl.len().over("district") >= 20))
save("groups", partial(lw.fit("log(price) ~ log(area)", districts, by="district").plot, districts))

# Two readings lose their minus sign.
slips = altitude.with_columns(
    temperature=pl.when(pl.col("height") >= 3500).then(-pl.col("temperature")).otherwise("temperature")
)
save("resistant", partial(lw.fit("temperature ~ height", slips, method="quantile").plot, slips))

six = firms.filter(pl.col("firm") <= 6)
revenues = lw.fit("log(revenue) ~ year", six, by="firm")
chosen = [(*revenues._find(key), revenues[key]) for key in revenues]
ahead = forecasts(revenues._members, 2, None, None, {}).answers
save(
    "forecast-groups",
    partial(figures.on_axes, group_panels(revenues._members, chosen, "", six, {}, 0, ahead)[0], None),
)
