"""Keeps a stream's batches in a temporary file, for work that needs the rows again."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from leastwise.data.batch import Batch, Part, Request
from leastwise.data.header import locate
from leastwise.errors import LeastwiseError


class SpooledPart(Part):
    """Holds the columns of the first request. The file has no name, so nothing else can read or leave it."""

    def __init__(self, stream: Part) -> None:
        self.stream = stream
        self.unread: Iterator[Batch] | None = None
        self.offsets: list[int] = []
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def header(self, names: Sequence[str]) -> list[str]:
        return self.stream.header(names)

    def batches(self, request: Request) -> Iterator[Batch]:
        self.unread = self.unread or self.stream.batches(replace(request, plain=set()))
        for index in count():
            if index < len(self.offsets):
                self.file.seek(self.offsets[index])
                batch = pickle.load(self.file)
            elif batch := next(self.unread, None):
                self._keep(batch)
            else:
                return
            kept = list(batch.cells)
            positions = locate(request.names, kept, batch.places.origin)
            yield replace(
                batch, cells={name: batch.cells[kept[k]] for name, k in zip(request.names, positions, strict=True)}
            )

    def _keep(self, batch: Batch) -> None:
        offset, content = self.file.seek(0, 2), memoryview(pickle.dumps(batch))
        try:
            while content:
                content = content[self.file.write(content) :]
        except OSError as error:
            raise LeastwiseError(
                f"The stream is needed twice and cannot be kept in {tempfile.gettempdir()}: {error.strerror}. "
                "Save it as a file, or point TMPDIR at a disk with room."
            ) from None
        self.offsets.append(offset)
