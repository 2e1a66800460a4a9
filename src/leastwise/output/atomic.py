"""Writes a file whole or not at all, and never over an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable

PathLike = str | os.PathLike[str]


def check_target(path: PathLike, inputs: Iterable[PathLike]) -> None:
    name, folder = printable(os.fspath(path)), os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path):
        raise LeastwiseError(f"{name} is a folder. Give the name of a file to write.")
    if not os.path.isdir(folder):
        raise LeastwiseError(f"{name} cannot be written, because its folder does not exist. Make the folder first.")
    if os.path.exists(path) and any(os.path.exists(other) and os.path.samefile(path, other) for other in inputs):
        raise LeastwiseError(f"{name} is an input, and writing there would destroy it. Choose another name.")


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike]) -> Iterator[BinaryIO]:
    check_target(path, inputs)
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".leastwise-{secrets.token_hex(6)}.tmp")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device, which must not be replaced
            with open(path, "wb") as file:
                yield file
            return
        with open(draft, "xb") as file:
            if os.path.exists(target):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise LeastwiseError(
            f"{printable(os.fspath(path))} cannot be written: {error.strerror or printable(error)}. "
            "Any earlier file is unchanged. Make room, or choose another place."
        ) from None
    finally:
        with suppress(OSError):
            os.unlink(draft)
