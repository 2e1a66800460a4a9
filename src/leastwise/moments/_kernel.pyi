from leastwise.support.arrays import Array, Floats

def instruction_sets() -> tuple[tuple[str, int], ...]: ...
def steps() -> int: ...

# `inputs` are the columns, then the weights if `weighted`. `frame` holds a (shift, scale) for each input.
# Adds to `totals` (columns × columns × 2, upper triangle) and widens `extremes` (columns × 2).
# Returns False if it met a NaN.
def accumulate(
    instruction_set: str,
    inputs: tuple[Array, ...],
    weighted: bool,
    start: int,
    stop: int,
    frame: Floats,
    totals: Floats,
    extremes: Floats,
    /,
) -> bool: ...
