"""The `leastwise` command: a thin user of the public API."""

from leastwise.command.app import app
from leastwise.command.terminal import run


def main() -> None:
    run(app)
