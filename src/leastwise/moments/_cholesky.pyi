from leastwise.support.arrays import Floats

# Reads the lower triangle of `gram` and writes that of `factor`, which is not all finite unless `gram` is positive.
def inverse_factor(gram: Floats, factor: Floats, /) -> None: ...
