"""A fit for each window of held rows: by the kernel where it can vouch for them, and otherwise one by one."""

import numpy as np

from leastwise.design.design import Design
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimator import Estimator
from leastwise.many import kernel
from leastwise.many.counting import NoteCounts
from leastwise.many.estimates import Estimates
from leastwise.many.held import HeldRows
from leastwise.many.levels import categories, count_rebased, stand_in_baselines
from leastwise.many.predictor import predict_rows
from leastwise.many.records import record_type
from leastwise.many.separate import fit_separately
from leastwise.many.spans import Spans
from leastwise.prediction.predictor import Predictor
from leastwise.support import limits, progress
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.threads import in_shares
from leastwise.support.wording import Caution, counted

_BYTES_OF_SUMS = 1 << 27  # for each thread; a longer window is then summed a few more times
_WORK_A_CALL = 1 << 28  # products


@frozen
class WindowFits:
    """The windows of one response."""

    design: Design
    estimates: Estimates
    predictions: Floats  # of the following row
    observed: Floats
    has_fit: Mask
    cautions: NoteCounts
    rebased: int  # windows that lack a category's baseline


def slide(held: HeldRows, spans: Spans, design: Design, estimator: Estimator, min_rows: int) -> WindowFits:
    count, block, baselines = len(spans.ends), held.block, _baselines(held, spans, design)
    offset = 0.0 if block.origin.offset is None else block.origin.offset
    if kernel.can_solve(design.spec, estimator):
        estimates, is_hard, predictions = _by_kernel(held, spans, design, baselines)
        predictions += np.append(offset, np.nan)[spans.following] if np.ndim(offset) else 0
    else:
        estimates, predictions = Estimates.undefined(len(design.names), count), np.full(count, np.nan)
        estimates.n[:] = spans.stops - spans.starts
        is_hard = np.ones(count, bool)
    has_fit = estimates.n >= min_rows
    is_hard &= has_fit
    short = np.flatnonzero(~has_fit)
    estimates.coef[:, short] = estimates.stderr[:, short] = estimates.sigma[short] = estimates.r2[short] = np.nan
    predictions[short] = np.nan
    _check_work(estimates.n[is_hard])
    reasons, cautions = list[str](), NoteCounts()
    for done, window in enumerate(hard := np.flatnonzero(is_hard).tolist()):
        progress.report("Fitting windows", done, len(hard))
        fit = fit_separately(block, np.arange(spans.starts[window], spans.stops[window]), design, estimator)
        estimates.put(window, None if isinstance(fit, str) else fit, design.names)
        predictions[window], following = np.nan, spans.following[window : window + 1]
        if isinstance(fit, str):
            has_fit[window], reasons = False, reasons or [fit]
            continue
        cautions.add(window, map(Caution, fit.cautions))
        if following[0] >= 0:
            predictions[window] = predict_rows(Predictor(fit.estimate), block, following).item()
    if reasons and not has_fit.any():
        raise LeastwiseError(f"No window can be fitted. For the first: {reasons[0]}")
    observed = np.append(block.columns[design.layout[-1]] + offset, np.nan)[spans.following]
    return WindowFits(design, estimates, predictions, observed, has_fit, cautions, count_rebased(baselines))


def _check_work(sizes: Integers) -> None:
    if (rows := int(sizes.sum())) > limits.WINDOW_ROWS:
        raise LeastwiseError(
            f"{counted(len(sizes), 'window')} would each need a pass over their rows, {rows:,} in all; the limit is "
            f"{limits.WINDOW_ROWS:,}. Use shorter windows, fewer rows, or least squares with classical errors."
        )


def _baselines(held: HeldRows, spans: Spans, design: Design) -> Mask | None:
    def is_present(name: str, level: str) -> Mask:
        labels = held.block.origin.labels[name]
        before = np.append(0, np.cumsum(labels.codes == labels.levels.index(level)))
        return before[spans.stops] > before[spans.starts]

    known = categories(design)
    return stand_in_baselines(
        design, {name: np.array([is_present(name, level) for level in known[name]]) for name in known}
    )


def _by_kernel(held: HeldRows, spans: Spans, design: Design, baselines: Mask | None) -> tuple[Estimates, Mask, Floats]:
    from leastwise.many._batched import slide

    count, width = len(spans.ends), len(design.layout)
    solver, rows = (
        kernel.solver_for(design, kernel.precisions(held.block)),
        kernel.kernel_rows(held.block, design.layout),
    )
    sizes, kind = spans.stops - spans.starts, design.spec.errors.kind
    if kind != "classical":
        _check_work(sizes)
    sums = max(min(int(sizes.max()), _BYTES_OF_SUMS // record_type(width, 0).itemsize), 1)
    windows = spans.starts, spans.stops, spans.following, baselines, kernel.LEVERAGE_POWERS.get(kind, -1)
    out = np.empty((kernel.SCALARS + 2 * width - 1, count))
    # A call costs one window's rows more than its share, and Ctrl-C is heard between calls.
    work = width**2 * (1 if kind == "classical" else int(sizes.max()) + 1)
    for start in range(0, count, step := max(_WORK_A_CALL // work, 64)):
        progress.report("Fitting windows", start, count)
        in_shares(lambda a, b: slide(solver, rows, windows, a, b, sums, out), range(count)[start : start + step], work)
    estimates, is_hard = kernel.unpacked(design, out)
    if kind == "hc1":
        estimates.stderr *= np.sqrt(estimates.n / np.maximum(estimates.df_resid, 1))
    return estimates, is_hard, out[-1]
