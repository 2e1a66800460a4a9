"""How often each tool's 95% interval misses the truth, in the designs of ../shared/check_intervals.py."""

import runpy
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import leastwise as lw
from benchmarks.measuring import header, row

DESIGNS = Path(__file__).parents[2] / "shared" / "check_intervals.py"
TABLES = 400


def by_leastwise(formula, table, options):
    try:
        fit = lw.fit(formula, table, **options)
    except lw.LeastwiseError:
        return np.nan, np.nan, True
    return *fit.conf_int()[-1], bool(fit.cautions)


def with_lag(formula, table):
    frame = pd.DataFrame(table)
    if "lag(y)" in formula:
        frame = frame.assign(x=frame.groupby("g").y.shift()).dropna()
    return formula.replace("lag(y)", "x"), frame


def by_statsmodels(formula, table, options):
    import statsmodels.api as sm
    from statsmodels.sandbox.regression.gmm import IV2SLS

    if "noise" in options or options.get("errors") in ("cr2", "cr3") or options.keys() >= {"method", "errors"}:
        return None
    formula, frame = with_lag(formula, table)
    y, X = frame.y.to_numpy(float), sm.add_constant(frame.x.to_numpy(float))
    if "x ~ z" in formula:
        fit = IV2SLS(y, X, sm.add_constant(frame.filter(like="z").to_numpy())).fit()
    elif "method" in options:
        fit = {"huber": sm.RLM, "quantile": sm.QuantReg}[options["method"]](y, X).fit()
    else:
        effects = formula.partition(" | ")[2].split(" + ") if "|" in formula else []
        X = np.hstack([X, *(pd.get_dummies(frame[name], drop_first=True, dtype=float) for name in effects)])
        errors = {"cov_type": options.get("errors", "nonrobust")}
        if "cluster" in options:
            errors = {"cov_type": "cluster", "cov_kwds": {"groups": frame.g.to_numpy()}}
        elif errors["cov_type"] == "hac":
            errors["cov_kwds"] = {"maxlags": None}
        fit = sm.OLS(y, X).fit(**errors)
    return *fit.conf_int()[1], False


def by_pyfixest(formula, table, options):
    import pyfixest

    errors = options.get("errors")
    if "noise" in options or "method" in options or errors in ("cr2", "hac"):
        return None
    vcov = {"CRV3" if errors == "cr3" else "CRV1": "g"} if "cluster" in options else errors and errors.upper()
    return *pyfixest.feols(*with_lag(formula, table), vcov=vcov).confint().loc["x"], False


def outcome(tool, make, formula, options, truth=0.0):
    random, found = np.random.default_rng(0), []
    for _ in range(TABLES):
        if (interval := tool(formula, make(random), options)) is None:
            return "–"
        found.append(interval)
    low, high, cautioned = np.array(found, float).T
    missed = (low > truth) | (high < truth)
    if tool is not by_leastwise:
        return f"{missed.mean():.0%}"
    shares = missed, missed & (cautioned == 0), cautioned, ~np.isfinite(high - low)
    return " | ".join(f"{share.mean():.0%}" for share in shares)


TOOLS = {
    "leastwise": (by_leastwise, "leastwise misses | with no caution | cautions | no interval"),
    "statsmodels": (by_statsmodels, "statsmodels misses"),
    "pyfixest": (by_pyfixest, "pyfixest misses"),
}

if __name__ == "__main__":
    if not DESIGNS.exists():
        sys.exit("The designs in ../shared are absent.")
    warnings.simplefilter("ignore")
    tools = [TOOLS[name] for name in sys.argv[1:] or TOOLS]
    header("Design", *(heading for _, headings in tools for heading in headings.split(" | ")))
    for _, name, *design in runpy.run_path(str(DESIGNS))["DESIGNS"]:
        row(name, *(outcome(tool, *design) for tool, _ in tools))
