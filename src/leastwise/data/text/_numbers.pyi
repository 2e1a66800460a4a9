from leastwise.support.arrays import Floats, Integers

def parse(text: memoryview, separator: bytes, starts: Integers, values: Floats, rows: int, /) -> int:
    """Writes field k of each line to `values` from `starts[k]` on, unless that is negative.

    Gives the count of empty fields, which are NaN; or −1 unless the text is just `rows` full lines of plain numbers.
    """
