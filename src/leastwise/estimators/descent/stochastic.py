"""Stochastic descent for data too wide for the normal equation.

Each pass gives the full gradient and a fresh random sample of rows. Mini-batch steps on the sample, with their
variance reduced by that gradient (Johnson and Zhang, 2013) and then averaged, propose a direction. The next pass
measures the curvature along it and along the gradient, and the estimate moves to the lowest point among the recent
directions (Narkiss and Zibulevsky, 2005).

Invariant: the loss never rises, so there is no rate to tune, and the order of the rows does not matter.
"""

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.width import FOR_ROWS
from leastwise.estimators.descent.conjugate import SparseProblem, Step
from leastwise.estimators.descent.history import History, check_settings, unfinished
from leastwise.estimators.descent.standardised import Frame, Operator, Spread
from leastwise.estimators.estimate import INFERENCE, Ability, Estimate, Section
from leastwise.estimators.estimator import WITHOUT_MOMENTS, Estimator, setting
from leastwise.estimators.problem import Problem
from leastwise.estimators.rounding import Squares, beyond_range, half_square
from leastwise.moments.tally import Tally, census_only
from leastwise.support import progress
from leastwise.support.arrays import Floats, Mask
from leastwise.support.checks import check_whole

_DEFAULT_TOLERANCE = 1e-6
_DEFAULT_PASSES = 2000
_SAMPLE_CELLS = 1 << 21
_MINI_BATCHES, _SWEEPS = 32, 4
_MEMORY_CELLS = 1 << 21  # for recent directions
_FLAT = 1e-14  # curvature that rounding could account for
_FLOOR = 1e-14  # likewise for the gradient
_CONJUGATE_STEPS = 100  # on a sparse matrix in memory, before the first sample is drawn
_SMALL_CELLS = 1 << 18  # a pass over this little costs nothing, so the default run goes on to the floor


@dataclass(frozen=True)
class StochasticDescent(Estimator):
    """Variance-reduced mini-batch descent, which needs no columns × columns matrix. A step is one pass over the data.

    It stops when the fitted values are estimated to be within `tolerance` of the optimal ones, relative to the size
    of the residuals.
    """

    name = "sgd"
    title = "Stochastic descent"
    refuses = WITHOUT_MOMENTS
    capacity = FOR_ROWS
    rereads = True

    max_steps: int | None = setting(None, "the most steps to take")
    tolerance: float | None = setting(None, "when a descent counts as converged")
    batch_size: int | None = setting(None, "the rows in each step of a stochastic descent")
    seed: int | None = 0

    def __post_init__(self) -> None:
        check_settings(self.max_steps, self.tolerance, self.seed)
        check_whole("batch size", self.batch_size, 1)

    def gather(self, rows: Rows, precise: bool) -> Tally:
        return census_only(rows)

    def estimate(self, problem: Problem) -> Estimate:
        return descend(problem.rows, problem.design, self)


@dataclass(frozen=True)
class Stochastic(Section):
    kind = "sgd"

    constants: Floats  # the one value that each aliased column had

    def lacks(self, estimate: Estimate) -> Mapping[Ability, str]:
        reason = "the moments, which stochastic descent does not form. Use the exact method."
        return dict.fromkeys(("moments", *INFERENCE), reason)

    def predict(self, estimate: Estimate, block: Block, predictions: Floats) -> Floats:
        """Undefined where a column that was constant has another value."""
        design = estimate.design
        expected = np.full(len(design.layout) + 1, np.nan)  # the extra one is a baseline's
        expected[design.columns[np.isnan(estimate.coef)]] = self.constants

        def differ(values: Floats, wanted: Floats) -> Mask:
            return np.abs(values - wanted) > 1e-12 * np.abs(wanted)

        if len(self.constants):
            wanted = expected[design.positions(block.columns.keys), None]
            predictions[differ(block.columns.values, wanted).any(axis=0)] = np.nan
            if sparse := block.columns.sparse:
                wanted = expected[design.positions(sparse.keys)[sparse.columns]]
                predictions[sparse.rows[differ(sparse.values[0], wanted)]] = np.nan
        return predictions

    def notes(self, estimate: Estimate) -> Iterator[str]:
        yield "Stochastic descent gives no standard errors, guarantees no digits and does not look for aliased columns."


class _Pass(NamedTuple):
    products: Floats
    square: float
    sample: tuple[Operator, ...]

    def merge(self, other: "_Pass") -> "_Pass":
        return _Pass(self.products + other.products, self.square + other.square, self.sample + other.sample)


def _pass(design: Design, frame: Frame, vectors: Floats, rate: float, seed: list[int], block: Block) -> _Pass:
    operator = Operator.of(design, frame, block)
    random = np.random.default_rng(
        [*seed, int(block.origin.places.numbers[0]), zlib.crc32(ascii(block.origin.places.origin).encode())]
    )
    chosen = np.flatnonzero(random.random(len(block)) < rate)
    return _Pass(*operator.curve(vectors), (operator.take(chosen),))


class _Subspace:
    """Recent directions, orthonormal under the curvature, each with the curvature times it."""

    def __init__(self, width: int, flattest: float) -> None:
        self.room = min(max(_MEMORY_CELLS // width, 8), 400)
        self.directions = self.bends = np.zeros((0, width))
        self.flattest = flattest

    def new_part(self, vectors: Floats) -> Floats:
        for _ in range(2):
            vectors = vectors - (vectors @ self.bends.T) @ self.directions
            norms = np.linalg.norm(vectors, axis=1, keepdims=True)
            vectors = np.divide(vectors, norms, out=np.zeros_like(vectors), where=norms > 0)
        return vectors

    def extend(self, vectors: Floats, bends: Floats) -> None:
        for vector, bend in zip(vectors, bends, strict=True):
            shares = self.bends @ vector
            vector, bend = vector - shares @ self.directions, bend - shares @ self.bends
            if (curvature := vector @ bend) > _FLAT and vector @ vector > 1e-6:
                self.directions = np.vstack([self.directions, vector / math.sqrt(curvature)])
                self.bends = np.vstack([self.bends, bend / math.sqrt(curvature)])
        if len(self.directions):
            self.flattest = min(self.flattest, 1 / np.linalg.eigvalsh(self.directions @ self.directions.T)[-1])

    def lowest_point(self, downhill: Floats) -> tuple[Floats, Floats, float]:
        """The step there, the curvature times that step, and the fall in the mean square."""
        along = self.directions @ downhill
        result = along @ self.directions, along @ self.bends, float(along @ along)
        if len(along) > self.room:  # keeps the step just taken, as momentum, and the flattest directions
            flattest = np.linalg.eigh(self.directions @ self.directions.T)[1][:, -(self.room // 2) :]
            mix = np.linalg.qr(np.column_stack([along, flattest]))[0].T
            self.directions, self.bends = mix @ self.directions, mix @ self.bends
        return result


def _proposal(
    sample: Operator, downhill: Floats, free: Mask, batch_size: int | None, random: np.random.Generator
) -> Floats:
    if not len(sample):
        return downhill
    size = min(batch_size or max(len(sample) // _MINI_BATCHES, 16), len(sample))
    order = random.permutation(len(sample))[: size * min(len(sample) // size, 8 * _MINI_BATCHES)]
    batches = [sample.take(rows) for rows in order.reshape(-1, size)]
    weight = size * sample.weights.mean()

    def bend(number: int, vector: Floats) -> Floats:
        return batches[number % len(batches)].curve(vector[None])[0][0] * (free / weight)

    steepest, probe = 1.0, random.standard_normal(len(free)) * free
    for number in range(8):
        probe = bend(number // 4, probe / (np.linalg.norm(probe) or 1.0))
        steepest = max(steepest, float(np.linalg.norm(probe)))
    steps = max(_SWEEPS * len(batches), _MINI_BATCHES)
    way, average = np.zeros(len(free)), np.zeros(len(free))
    with np.errstate(all="ignore"):
        for number in range(steps):
            way += (downhill - bend(number, way)) / (2 * steepest)
            if 2 * number >= steps:
                average += way
    return average if np.abs(average).max() < 1e100 else downhill


def _stochastic_steps(
    rows: Rows, design: Design, method: StochasticDescent, spread: Spread, frame: Frame, start: Step
) -> Iterator[Step]:
    free = frame.stretch > 0
    free[-1] = False
    seed = int(np.random.default_rng(method.seed).integers(1 << 62))
    random, subspace = np.random.default_rng(seed), _Subspace(len(free), start.flattest)
    residual, trials, rate = start.residual, np.zeros((0, len(free))), _SAMPLE_CELLS / spread.cells
    for number in count():
        summarise = partial(_pass, design, frame, np.vstack([residual, trials]), rate, [seed, number])
        measured = rows.fold(summarise, _Pass.merge, False)
        assert measured is not None
        products = measured.products * (free / spread.weight)
        subspace.extend(trials, products[1:])
        way, bend, fall = subspace.lowest_point(products[0])
        residual, downhill = residual - way, products[0] - bend
        square = max(measured.square / spread.weight - fall, 0.0)
        yield Step(residual, square, float(np.linalg.norm(downhill)), subspace.flattest)
        proposal = _proposal(Operator.stacked(measured.sample), downhill, free, method.batch_size, random)
        trials = subspace.new_part(np.array([downhill, proposal]))


def descend(rows: Rows, design: Design, method: StochasticDescent) -> Estimate:
    with np.errstate(all="ignore"):
        spread = rows.fold(partial(Spread.of, design), Spread.merge, False)
        assert spread is not None
        frame = Frame.of(spread, design.intercept)
        _check_range(design, spread, frame)
    in_place = None if method.batch_size else SparseProblem.of(rows, frame)

    def steps() -> Iterator[Step]:
        last = start = Step(np.append(np.zeros(len(design.layout) - 1), 1), 1.0, 1.0, 1.0)
        for last in islice(in_place.steps(start.residual), _CONJUGATE_STEPS) if in_place else ():
            yield last
        yield from _stochastic_steps(rows, design, method, spread, frame, last)

    is_small = spread.cells < _SMALL_CELLS and method.tolerance is None
    tolerance = method.tolerance or _DEFAULT_TOLERANCE
    limit, history = _DEFAULT_PASSES if method.max_steps is None else method.max_steps, History()
    size, power = math.frexp(math.sqrt(spread.weight) / (frame.stretch[-1] or 1.0))
    for step, (residual, square, norm, flattest) in enumerate(steps()):
        history.record(step, half_square(square * size**2, power), norm, _coefficients(design, frame, residual))
        progress.report(f"Descending: pass {step + 1}, gradient {norm:.1e}", step, None)
        at_floor = norm <= _FLOOR * np.abs(residual).sum()
        converged = at_floor or (step > 1 and norm**2 <= tolerance**2 * square * flattest)
        if at_floor or step == limit or (converged and not (is_small and step < 100)):
            break
    if in_place:  # a recurrence kept the square, and loses digits as it falls
        square = in_place.curve(residual)[1]
    if not converged and method.max_steps is None:
        raise unfinished(limit, "The columns are very nearly dependent; remove some, or use --method exact.")

    total = float(frame.stretch[-1] > 0) * size**2
    square *= size**2
    squares = Squares(square, total - square, total, power, design.intercept, square <= 1e-26 * total)
    coefficients = _coefficients(design, frame, residual)[None]
    is_constant = np.isnan(coefficients[0])
    return Estimate(
        design=design,
        coefficients=coefficients,
        digits=0,
        squares=squares,
        n=spread.rows,
        df_resid=max(spread.rows - int(np.count_nonzero(~is_constant)), 0),
        log_weights=spread.log_weights,
        sections=(
            Stochastic(spread.means[design.columns][is_constant]),
            history.descent("stochastic", bool(converged)),
        ),
    )


def _check_range(design: Design, spread: Spread, frame: Frame) -> None:
    """A slope is about the response's spread over its column's."""
    slopes = frame.stretch / (frame.stretch[-1] or 1.0)
    is_sound = np.isfinite(spread.norms) & ((frame.stretch == 0) | ((slopes > 1e-300) & (slopes < 1e300)))
    if not is_sound.all():
        unsound = design.columns[~(is_sound & is_sound[-1])[design.columns]]
        raise beyond_range(design.name_at(unsound[-1]))


def _coefficients(design: Design, frame: Frame, residual: Floats) -> Floats:
    values = np.where(frame.stretch > 0, -residual * frame.stretch / (frame.stretch[-1] or 1.0), np.nan) + 0.0
    values[0] += frame.centre[-1] - np.nansum(values[1:-1] * frame.centre[1:-1])
    return values[design.columns]
