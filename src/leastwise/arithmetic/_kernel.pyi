from leastwise.support.arrays import Array, Floats

def instruction_sets() -> tuple[tuple[str, int], ...]: ...
def steps() -> int: ...

# Does one task for the rows from `start` to `stop`. `inputs` are the columns, then the weights if `weighted`, and
# `frame` holds a (shift, scale) for each. Sums and coefficients are pairs (high, low).
#
#   task               extra                  out
#   EXACT_PRODUCTS     extremes, widened      columns × columns × 2, whose upper triangle is added to
#   ROUNDED_PRODUCTS   the same               the same
#   RESIDUAL_PRODUCTS  coefficients           columns × 2, added to
#
# With `gaps`, a byte of zero for each row, EXACT_PRODUCTS is a survey. It passes over each row that has a value that is
# not finite or a weight that is not positive, and sets its byte. `extra` is then of the other rows, with six doubles
# for each input: least, most, the sum as a pair, 1 if a value has a fraction, and for the weights Σ log w.
#
# Returns False if it met a NaN.
def run(
    instruction_set: str,
    task: int,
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

# Adds the upper triangles of all the totals (threads × rows × columns × 2) into the first, and makes that symmetric.
def merge(totals: Floats, rows: int, columns: int, /) -> None: ...
