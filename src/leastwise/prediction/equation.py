"""A fit's equation, prepared once, for new columns that need no reading: they go to the kernel where they lie.

Whatever it does not take is left to `Predictor`, which also words every refusal.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from leastwise.arithmetic import expansion, kernel
from leastwise.arithmetic.dot import dot, kernel_sums, paired
from leastwise.data.levels import level_of
from leastwise.design.block import Key
from leastwise.design.design import Design
from leastwise.design.formula.expressions import Call, Name
from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.design.formula.terms import Term
from leastwise.estimators.estimate import Estimate, Section
from leastwise.prediction.columns import Cells, dict_columns, frame_columns, is_frame
from leastwise.prediction.needs import unused_terms
from leastwise.support.arrays import Array, Floats
from leastwise.support.frozen import frozen
from leastwise.support.threads import on_threads

_FUNCTIONS = ("log", "log2", "log10", "log1p", "sqrt")
_OPEN_CELLS = 1 << 20  # copied at a time, for rows that the kernel leaves open


class Sums(NamedTuple):
    values: Floats
    incomplete: int  # rows with a gap, whose value is NaN
    missing: Counter[str]  # those rows, by column


class Category(NamedTuple):
    codes: dict[str, int]
    effects: Floats  # rows that add up, with a column for each code


@frozen(eq=False)
class Equation:
    names: list[str]  # the column of each term that is used
    steps: dict[int, str | Category]  # for those that are not taken as they are: a NumPy function, or the levels
    coefficients: Floats  # the constant's, then one for each column summed; a category makes one a row of `effects`
    pairs: Floats  # the same, for the kernel
    width: int | None  # of an array, if the model takes one
    used: list[bool]  # for each term

    @classmethod
    def of(cls, estimate: Estimate) -> "Equation | None":
        """None unless a prediction is a sum of columns, functions of one column and categories."""
        design, spec, used = estimate.design, estimate.design.spec, ~unused_terms(estimate)
        if spec.filling or spec.by or design.formula.offsets or np.isnan(estimate.coef).any() or not used.any():
            return None
        if any(map(_changes_predictions, estimate.sections)):
            return None
        in_layout = np.zeros((len(estimate.coefficients), len(design.layout) + 1))  # the extra one is a baseline's
        in_layout[:, design.columns] = estimate.coefficients
        if design.formula.is_positional:
            names, coefficients = list(compress(design.variables, used)), in_layout[:, :-2][:, np.append(True, used)]
            return cls(names, {}, coefficients, paired(coefficients), len(used), used.tolist())
        names, steps, parts = [], dict[int, str | Category](), [in_layout[:, :1]]
        for number in np.flatnonzero(used).tolist():
            if not (found := _input_of(design, design.formula.terms[number])):
                return None
            name, function, levels = found
            own = in_layout[:, design.positions(tuple(Key(number, 0, (level,)) for level in levels) or (Key(number),))]
            if levels:
                steps[len(names)] = Category({level: code for code, level in enumerate(levels)}, own)
                own = np.eye(len(own), 1).repeat(len(own), axis=1)
            elif function:
                steps[len(names)] = function
            names.append(name)
            parts.append(own)
        return cls(names, steps, np.hstack(parts), paired(np.hstack(parts)), None, used.tolist())

    def __call__(self, data: Any) -> Sums | None:
        if type(data) is np.ndarray and data.ndim <= 2 and data.shape[-1:] == (self.width,):
            return self.of_matrix(np.atleast_2d(data).T)
        if type(data) is dict:
            columns = dict_columns(data, self.names)
            return None if columns is None else self._of_cells(columns)
        return self._of_frame(data) if is_frame(data) else None

    def of_matrix(self, columns: Array | list[Array]) -> Sums | None:
        """Given every column of X."""
        is_whole = isinstance(columns, np.ndarray) and len(columns) == len(self.names)
        return self._sums([np.asarray(columns)] if is_whole else list(compress(columns, self.used)))

    def _of_frame(self, frame: Any) -> Sums | None:
        if not (plain := frame_columns(frame, self.names)):
            return None
        (columns_in, stretches), values = plain, np.empty(len(frame))

        def fill(rows: slice) -> Sums | None:
            return self._of_cells(columns_in(rows), values[rows])

        if len(stretches) == 1:
            return fill(stretches[0])
        found = list(filter(None, on_threads(fill, stretches, len(frame) * len(self.names) // len(stretches))))
        if len(found) < len(stretches):
            return None
        missing = Counter({name: sum(each.missing[name] for each in found) for name in self.names})
        return Sums(values, sum(each.incomplete for each in found), +missing)

    def _of_cells(self, given: list[Cells], out: Floats | None = None) -> Sums | None:
        columns: list[Array] = []
        for k, cells in enumerate(given):
            step = self.steps.get(k)
            if isinstance(step, Category):
                if not isinstance(cells, list) or not step.codes.keys() >= set(cells):
                    return None
                columns.extend(step.effects[:, [step.codes[level] for level in cells]])
            elif isinstance(cells, list):
                return None
            elif step is None:
                columns.append(cells)
            else:
                with np.errstate(all="ignore"):
                    columns.append(getattr(np, step)(np.ascontiguousarray(cells, float)))
        return self._sums(columns, out)

    def _sums(self, columns: Sequence[Array], out: Floats | None = None) -> Sums | None:
        if not kernel.can_read(columns) or not columns[0].size or not all(map(_fits_a_double, columns)):
            return None
        sums, is_settled = kernel_sums(columns, self.pairs, out)
        if is_settled:
            return Sums(sums, 0, Counter())
        open_rows, size = np.flatnonzero(np.isnan(sums)), max(_OPEN_CELLS // len(self.pairs), 1)
        incomplete, missing = 0, np.zeros(len(self.pairs), int)
        for rows in np.split(open_rows, range(size, len(open_rows), size)):
            values = np.vstack([np.ones(len(rows)), *(column[..., rows] for column in columns)])
            gaps = np.isnan(values)
            complete = ~gaps.any(axis=0)
            with np.errstate(all="ignore"):
                sums[rows[complete]] = found = dot(values[:, complete], {}, self.coefficients)
            if not np.isfinite(found).all():
                return None
            incomplete, missing = incomplete + len(rows) - len(found), missing + gaps.sum(axis=1)
        if self.steps:  # a NaN may be a function's, and not a gap
            return None if incomplete else Sums(sums, 0, Counter())
        return Sums(sums, incomplete, +Counter(dict(zip(self.names, missing[1:].tolist(), strict=True))))


def _changes_predictions(section: Section) -> bool:
    """Stochastic descent's does so only for aliased columns."""
    return type(section).predict is not Section.predict and getattr(section, "kind", "") != "sgd"


def _input_of(design: Design, term: Term) -> tuple[str, str, tuple[str, ...]] | None:
    """Its column, any function of that, and any levels that text can only spell one way."""
    factor, levels = term[0], design.levels_of(term[0])
    if len(term) > 1 or factor.degree:
        return None
    match factor.expression:
        case Name(name, None) if levels and design.variables[name].kind == "category":
            plain = tuple(level for level in levels if level_of(level) == level != MISSING_LEVEL)
            return (name, "", plain) if plain else None
        case Name(name, None):
            function = ""
        case Call(function, Name(name, None)) if function in _FUNCTIONS:
            pass
        case _:
            return None
    return (name, function, ()) if design.variables[name].kind == "number" and not levels else None


def _fits_a_double(values: Array) -> bool:
    is_long = values.dtype.kind in "iu" and values.itemsize == 8
    return not is_long or -expansion.LARGEST_WHOLE < values.min() <= values.max() < expansion.LARGEST_WHOLE
