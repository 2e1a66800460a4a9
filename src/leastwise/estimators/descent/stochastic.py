"""Stochastic descent for data too wide for the normal equation.

Each pass gives the full gradient and a fresh random sample of rows. Mini-batch steps on the sample, with their
variance reduced by that gradient (Johnson and Zhang, 2013) and then averaged, propose a direction. The next pass
measures the curvature along it and along the gradient, and the estimate moves to the lowest point among the recent
directions (Narkiss and Zibulevsky, 2005).

Invariant: the loss never rises, so there is no rate to tune, and the order of the rows does not matter.
"""

import math
import zlib
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.descent.history import History, half_square, unfinished
from leastwise.estimators.descent.settings import StochasticDescent
from leastwise.estimators.descent.standardised import Frame, Operator, Spread
from leastwise.estimators.estimate import Estimate, Squares
from leastwise.support import progress
from leastwise.support.arrays import Floats, Mask

_DEFAULT_TOLERANCE = 1e-6
_DEFAULT_PASSES = 2000
_SAMPLE_CELLS = 1 << 21
_MINI_BATCHES, _SWEEPS = 32, 4
_MEMORY_CELLS = 1 << 21  # for recent directions
_FLAT = 1e-14  # curvature that rounding could account for
_FLOOR = 1e-14  # likewise for the gradient
_SMALL_CELLS = 1 << 18  # a pass over this little costs nothing, so the default run goes on to the floor


class _Pass(NamedTuple):
    products: Floats
    square: float
    sample: tuple[Operator, ...]

    def merge(self, other: "_Pass") -> "_Pass":
        return _Pass(self.products + other.products, self.square + other.square, self.sample + other.sample)


def _pass(design: Design, frame: Frame, vectors: Floats, rate: float, seed: list[int], block: Block) -> _Pass:
    operator = Operator.of(design, frame, block)
    random = np.random.default_rng(
        [*seed, int(block.places.numbers[0]), zlib.crc32(ascii(block.places.origin).encode())]
    )
    chosen = np.flatnonzero(random.random(len(block)) < rate)
    return _Pass(*operator.curve(vectors), (operator.take(chosen),))


class _Subspace:
    """Recent directions, orthonormal under the curvature, each with the curvature times it."""

    def __init__(self, width: int) -> None:
        self.room = min(max(_MEMORY_CELLS // width, 8), 400)
        self.directions = self.bends = np.zeros((0, width))
        self.flattest = 1.0  # the least curvature met; scaled columns have one of 1 or less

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


def descend(rows: Rows, design: Design, method: StochasticDescent) -> tuple[Estimate, float]:
    """The estimate, and the sum of the logarithms of the weights."""
    spread = rows.fold(partial(Spread.of, design), Spread.merge, False)
    if spread is None:
        raise LeastwiseError("The data had no rows when it was read again. Give data that can be read more than once.")
    frame = Frame.of(spread, design.intercept)
    free = frame.stretch > 0
    free[-1] = False
    is_small = spread.cells < _SMALL_CELLS and method.tolerance is None
    tolerance, limit = (
        method.tolerance or _DEFAULT_TOLERANCE,
        _DEFAULT_PASSES if method.max_steps is None else method.max_steps,
    )
    seed = int(np.random.default_rng(method.seed).integers(1 << 62))
    random, history, subspace = np.random.default_rng(seed), History(), _Subspace(len(free))
    size, power = math.frexp(math.sqrt(spread.weight) / (frame.stretch[-1] or 1.0))

    residual, trials = np.zeros(len(free)), np.zeros((0, len(free)))  # y − Zθ as a combination of the columns
    residual[-1] = 1
    for step in range(limit + 1):
        summarise = partial(
            _pass, design, frame, np.vstack([residual, trials]), _SAMPLE_CELLS / spread.cells, [seed, step]
        )
        measured = rows.fold(summarise, _Pass.merge, False)
        assert measured is not None
        products = measured.products * (free / spread.weight)
        subspace.extend(trials, products[1:])
        way, bend, fall = subspace.lowest_point(products[0])
        residual, downhill, square = (
            residual - way,
            products[0] - bend,
            max(measured.square / spread.weight - fall, 0.0),
        )
        norm = float(np.linalg.norm(downhill))
        history.record(step, half_square(square * size**2, power), norm, _coefficients(design, frame, residual))
        progress.report(f"Descending: pass {step + 1}, gradient {norm:.1e}", step, None)
        at_floor = norm <= _FLOOR * np.abs(residual).sum()
        converged = at_floor or (step > 1 and norm**2 <= tolerance**2 * square * subspace.flattest)
        if at_floor or step == limit or (converged and not (is_small and step < 100)):
            break
        proposal = _proposal(Operator.stacked(measured.sample), downhill, free, method.batch_size, random)
        trials = subspace.new_part(np.array([downhill, proposal]))
    if not converged and method.max_steps is None:
        raise unfinished(limit, "The columns are very nearly dependent; remove some, or use --method exact.")

    total = float(frame.stretch[-1] > 0) * size**2
    square *= size**2
    squares = Squares(square, total - square, total, power, design.intercept, square <= 1e-26 * total)
    coefficients = _coefficients(design, frame, residual)[None]
    descent = history.descent("stochastic", bool(converged))
    constants = spread.means[design.columns][np.isnan(coefficients[0])]
    return Estimate(coefficients, 0, squares, descent, constants), spread.log_weights


def _coefficients(design: Design, frame: Frame, residual: Floats) -> Floats:
    values = np.where(frame.stretch > 0, -residual * frame.stretch / (frame.stretch[-1] or 1.0), np.nan) + 0.0
    values[0] += frame.centre[-1] - np.nansum(values[1:-1] * frame.centre[1:-1])
    return values[design.columns]
