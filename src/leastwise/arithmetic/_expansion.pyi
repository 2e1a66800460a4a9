from leastwise.support.arrays import Floats

# `parts` are contiguous and of one length: those of a, then those of b, then up to four to hold a · b.
def multiply(parts: tuple[Floats, ...], a_count: int, b_count: int, /) -> None: ...
