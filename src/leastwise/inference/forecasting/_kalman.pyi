from leastwise.support.arrays import Array

# As `run_in_numpy` in kalman.py. Every array is contiguous, and the seasons have 64 bits.
def run(*arrays: Array) -> None: ...
