"""Splines and lags, beside a plain fit of as many columns and beside statsmodels."""

import time

import numpy as np
import statsmodels.formula.api as smf

import leastwise as lw
from benchmarks.measuring import best, duration, frame, header, row, times

ROWS = 5_000_000


def main():
    data = frame(ROWS, 6).to_pandas().assign(t=np.arange(ROWS), firm=np.arange(ROWS) // 50, year=np.arange(ROWS) % 50)
    lagged = lambda: smf.ols("y ~ earlier", data.assign(earlier=data.groupby("firm").x0.shift())).fit()  # noqa: E731
    works = [
        ("ns(x0, df=6)", {}, 6, lambda: smf.ols("y ~ cr(x0, df=6, constraints='center')", data).fit()),
        ("bs(x0, df=6)", {}, 6, lambda: smf.ols("y ~ bs(x0, df=6)", data).fit()),
        ("lag(x0)", {"time": "t"}, 1, lambda: smf.ols("y ~ x0.shift()", data).fit()),
        ("lag(x0)", {"time": "year", "unit": "firm"}, 1, lagged),
    ]
    header("Term, on 5M rows", "leastwise", "Over a plain fit", "Lead over statsmodels")
    for term, options, width, peer in works:
        plain = best(lambda width=width: lw.fit("y ~ " + " + ".join(f"x{k}" for k in range(width)), data), 0.5)[0]
        ours = best(lambda term=term, options=options: lw.fit(f"y ~ {term}", data, **options), 0.5)[0]
        start = time.perf_counter()
        peer()
        theirs = time.perf_counter() - start
        row(
            f"`{term}`" + " in 100,000 units" * ("unit" in options),
            duration(ours),
            times(ours / plain),
            times(theirs / ours),
        )


main()
