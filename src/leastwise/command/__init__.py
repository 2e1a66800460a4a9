"""The `leastwise` command: a thin user of the public API."""

import gc
import sys

from leastwise.command.arguments import parse_arguments
from leastwise.command.terminal import as_a_process


def main() -> None:
    # Most of a short run is imports, whose objects the collector would otherwise sweep over and over.
    gc.set_threshold(100_000)
    with as_a_process():
        given = parse_arguments(sys.argv[1:])
        from leastwise.command.actions import perform

        perform(given, sys.argv[1:])
    gc.freeze()
