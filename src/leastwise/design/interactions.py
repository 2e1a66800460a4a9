"""The columns of each term for one batch. Categories stay integer codes: a row has one entry for each of a term's
numeric parts, whatever the number of levels."""

from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.data.columns import Labels, Numbers
from leastwise.design.block import Key, SparseColumns
from leastwise.design.census import Census
from leastwise.design.formula.terms import Formula, label_of
from leastwise.design.functions.evaluation import Evaluator
from leastwise.design.width import Capacity, is_category
from leastwise.support.arrays import Integers


def term_columns(
    formula: Formula, census: Census, evaluator: Evaluator, labels: Mapping[str, Labels], capacity: Capacity
) -> tuple[dict[Key, Numbers], SparseColumns | None]:
    values = {factor: evaluator.factor(factor) for factor in formula.factors if not is_category(factor, census)}
    dense: dict[Key, Numbers] = {}
    keys: list[Key] = []
    rounding: list[float] = []
    coded: list[tuple[Integers, Numbers]] = []
    for number, term in enumerate(formula.terms):
        numeric = [values[factor] for factor in term if factor in values]
        parts = numeric[0] if numeric else [Numbers((np.ones(census.rows),), 0.0)]
        for others in numeric[1:]:
            label = label_of(term)
            parts = [evaluator.product(part, other, label) for part in parts for other in others]
        if len(numeric) == len(term):
            dense |= {Key(number, k): part for k, part in enumerate(parts)}
            continue
        codes, cells = _cells([labels[factor.column or ""] for factor in term if factor not in values])
        for k, part in enumerate(parts):
            coded.append((codes + len(keys), part))
            keys += [Key(number, k, cell) for cell in cells]
            rounding += [part.rounding] * len(cells)
        capacity.check_uncoded(len(keys))
    if not coded:
        return dense, None
    entries = np.zeros((max(len(part.parts) for _, part in coded), census.rows, len(coded)))
    for k, (_, part) in enumerate(coded):
        entries[: len(part.parts), :, k] = part.parts
    return dense, SparseColumns(
        tuple(keys),
        starts=np.arange(census.rows + 1) * len(coded),
        columns=np.column_stack([codes for codes, _ in coded]).ravel(),
        values=tuple(entries.reshape(len(entries), -1)),
        rounding=np.array(rounding),
    )


def _cells(categories: Sequence[Labels]) -> tuple[Integers, list[tuple[str, ...]]]:
    """Each row's combination of levels, among the combinations that occur."""
    codes = categories[0].codes
    cells: list[tuple[str, ...]] = [(level,) for level in categories[0].levels]
    for category in categories[1:]:
        count = len(category.levels)
        pairs, codes = np.unique(codes * count + category.codes, return_inverse=True)
        cells = [(*cells[pair // count], category.levels[pair % count]) for pair in pairs.tolist()]
    return codes, cells
