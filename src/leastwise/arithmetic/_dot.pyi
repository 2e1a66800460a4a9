from leastwise.support.arrays import Array, Floats

# Writes Σ θ·x to `out` for the rows from `start` to `stop`, correctly rounded; or NaN where the last bit is open.
# Each of the `inputs` is a column, or a matrix with a row for each column. `pairs` holds (high, low) of a constant to
# add, then of each θ. Returns whether it wrote no NaN.
def sums(
    instruction_set: str, inputs: tuple[Array, ...], pairs: Floats, start: int, stop: int, out: Floats, /
) -> bool: ...
