from leastwise.support.arrays import Array, Floats

def instruction_sets() -> dict[str, int]: ...
def steps() -> int: ...

# Adds the products of the rows from `start` to `stop` to the upper triangle of `out`, which is columns × columns pairs
# (high, low). `inputs` are the columns, then the weights if `weighted`, and `frame` holds a (shift, scale) for each.
# `extra` holds each column's least and greatest value, and is widened.
#
# With `gaps`, a byte of zero for each row, it is a survey. It passes over each row that has a value that is not finite
# or a weight that is not positive, and sets its byte. `extra` is then of the other rows, with six doubles for each
# input: least, most, the sum as a pair, 1 if a value has a fraction, and for the weights Σ log w.
#
# Returns False if it met a NaN.
def run(
    instruction_set: str,
    inputs: tuple[Array, ...],
    weighted: bool,
    start: int,
    stop: int,
    frame: Floats,
    extra: Floats,
    out: Floats,
    gaps: Array = ...,
    /,
) -> bool: ...

# Adds the upper triangles of all the totals (threads × columns × columns × 2) into the first, and mirrors it.
def merge(totals: Floats, columns: int, /) -> None: ...
