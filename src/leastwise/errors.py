"""The error that bad input raises."""


class LeastwiseError(ValueError):
    """Input that leastwise refuses. The message names the cause, the place and the remedy."""
