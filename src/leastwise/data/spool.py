"""Keeps what a stream yields in a temporary file, so that it can be read again."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from leastwise.errors import LeastwiseError
from leastwise.support import limits

_IN_MEMORY = 4 << 20


class SurveyLimit(LeastwiseError):
    """A survey has looked as far into a stream as it may."""


class Spool:
    """Holds what a survey looked at; or everything, if `keeps_all`. The file has no name, so nothing can leave it."""

    def __init__(self, items: Iterator[Any], storable: Callable[[Any], Any] = lambda item: item) -> None:
        self.items, self.storable = items, storable
        self.keeps_all = False
        self.failure: BaseException | None = None  # why the rest of the stream cannot be had
        self.ends = [0]
        self.file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def replay(self, survey: bool) -> Iterator[Any]:
        """From the start. A survey stops at a limit, so that a stream that is read once needs little room."""
        if self.failure:
            raise self.failure
        index = 0
        while True:
            if survey and self.ends[index] > limits.STREAM_SURVEY_BYTES:
                raise SurveyLimit("The stream's first lines are too long to look through. Save it as a file.")
            if index + 1 == len(self.ends):
                if not (survey or self.keeps_all):
                    self.failure = LeastwiseError(
                        "The data has no rows left: a stream can be read only once. To use it again, give it to "
                        "lw.source(data, reread=True) first."
                    )
                    yield from self.items
                    return
                if not self._keep_next():
                    return
            self.file.seek(self.ends[index])
            yield pickle.load(self.file)
            index += 1

    def _keep_next(self) -> bool:
        try:
            if (item := next(self.items, None)) is None:
                return False
            content = pickle.dumps(self.storable(item))
            try:
                self.file.seek(self.ends[-1])
                self.file.write(content)
                self.file.flush()
            except OSError as error:
                raise LeastwiseError(
                    f"The stream is needed twice and cannot be kept in {tempfile.gettempdir()}: {error.strerror}. "
                    "Save it as a file, or point TMPDIR at a disk with room."
                ) from None
        except BaseException as error:  # or a second reading would take the part that was kept for the whole
            self.failure = error
            raise
        self.ends.append(self.ends[-1] + len(content))
        return True
