from leastwise.support.arrays import Floats, Integers

def accumulate(totals: Floats, codes: Integers, values: Floats, weights: Floats, /) -> None: ...
def subtract(out: Floats, effect: Floats, codes: Integers, /) -> None: ...
def join(labels: Integers, a: Integers, b: Integers, offset: Integers, /) -> None: ...
def compress(
    starts: Integers,
    indices: Integers,
    values: Floats,
    places: Integers,
    rows: Integers,
    columns: Integers,
    weights: Floats,
    /,
) -> None: ...
def through(
    starts: Integers, columns: Integers, values: Floats, weights: Floats, u: Floats, out: Floats, /
) -> None: ...
