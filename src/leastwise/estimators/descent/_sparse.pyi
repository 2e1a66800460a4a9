from leastwise.support.arrays import Floats, Integers

# For the rows that `starts` covers, adds X · vector to `fitted`, and then Xᵀ(weights · fitted) to `products`.
# Every array is contiguous, and both kinds of index have 32 bits or both 64.
def curve(
    starts: Integers,
    columns: Integers,
    values: Floats,
    weights: Floats,
    vector: Floats,
    fitted: Floats,
    products: Floats,
    /,
) -> None: ...
