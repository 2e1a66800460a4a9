from leastwise.support.arrays import Array, Floats

# One pass over the rows from `start` to `stop`. `inputs` are the columns, then the weights if `weighted`, and
# `frame` holds a (shift, scale) for each. A panel is as many columns as the instruction set has lanes.
#
#   pass     extra                    totals, added to; 2 is for the high and low parts
#   first    extremes, widened        pairs of panels × lanes × 2 × lanes: the rounded products of the columns
#   second   a combination of them    panels × 2 × lanes: the exact product of each column with that
#
# The first returns False if a value is not finite.
def run(
    instruction_set: str,
    is_second: bool,
    inputs: tuple[Array, ...],
    weighted: bool,
    start: int,
    stop: int,
    frame: Floats,
    extra: Floats,
    totals: Floats,
    /,
) -> bool: ...

# Adds up the first pass's totals, of one thread after another, into a symmetric matrix of doubles.
def merge(totals: Floats, lanes: int, columns: int, matrix: Floats, /) -> None: ...
