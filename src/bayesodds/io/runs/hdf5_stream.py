"""A file for HDF5 to add to. That library can crash the process if a write fails."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Stream(io.FileIO):
    """Hides a failure from HDF5, by keeping in memory what it writes from then on."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "r+")
        self._failure: OSError | None = None
        self._unwritten = list[tuple[int, bytes]]()

    def check(self) -> None:
        """Raise any failure. Call it between large writes, so that little is kept in memory."""
        if self._failure is not None:
            raise self._failure

    def write(self, data: Any) -> int:
        start, rest = self.tell(), memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and self._failure is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = error.with_traceback(None)
        if rest:
            self._unwritten.append((start + size - len(rest), bytes(rest)))
        return size

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        read = super().readinto(view) or 0
        view[read:] = bytes(len(view) - read)
        for at, data in self._unwritten:
            low, high = max(at, start), min(at + len(data), start + len(view))
            if low < high:
                view[low - start : high - start] = data[low - at : high - at]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error.with_traceback(None)
        return size or 0


@contextmanager
def hdf5_stream(path: Path) -> Iterator[Stream]:
    """Yield the open file. A failed write is raised once HDF5 has let go of it."""
    with Stream(path) as stream:
        try:
            yield stream
        finally:
            stream.check()
