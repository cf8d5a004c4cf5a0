"""Where one model's surface is kept: in memory, or in a file that a later run can carry on."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from bayesodds.numerics.weights import Floats

_MOST_IN_MEMORY = 2**25  # numbers
_STRETCH = 2**22  # cells


class Store:
    """Holds `width` numbers for each cell, written in order. `filled` counts the cells so far."""

    def __init__(self, shape: tuple[int, ...], width: int, path: Path | None) -> None:
        self._shape, self._width, self.filled = shape, width, 0
        self._parts: list[Floats] = []
        self._file: IO[bytes] | None = None
        self._path = path
        if path is not None and path.exists():
            self._file = path.open("r+b", buffering=0)
            # Whatever stopped an earlier run, the bytes that reached the file are good.
            self.filled = path.stat().st_size // (8 * width)
        elif path is None and np.prod(shape, dtype=float) * width > _MOST_IN_MEMORY:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def write(self, start: int, values: Floats) -> None:
        """Store values shaped (cell, width), from the cell `start` on."""
        if self._file is None and self._path is None:
            self._parts.append(values)
        else:
            self._write_to_file(start, values)
        self.filled = start + len(values)

    def _write_to_file(self, start: int, values: Floats) -> None:
        """A file is made only for its first cells. A failure leaves just the earlier ones."""
        path, made = self._path, list[Path]()
        try:
            if self._file is None and path is not None:
                made = [folder for folder in path.parents if not folder.exists()]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
                self._file = path.open("r+b", buffering=0)
            assert self._file is not None
            self._file.seek(8 * self._width * start)
            rest = np.ascontiguousarray(values, "<f8").data.cast("B")
            while rest:
                rest = rest[self._file.write(rest) :]
            if path is not None:
                os.fsync(self._file.fileno())
        except OSError as error:
            with suppress(OSError):
                if self._file is not None:
                    self._file.truncate(8 * self._width * self.filled)
                    self._file.close()
                if path is not None and not self.filled:
                    path.unlink(missing_ok=True)
                for folder in filter(Path.exists, made):
                    folder.rmdir()
            place = tempfile.gettempdir() if path is None else str(path.parent)
            raise OSError(error.errno, error.strerror, place) from error

    def _flat(self) -> Any:
        if self._file is not None:
            # Mapped anew for each read, so that the pages read do not stay in memory.
            return np.memmap(self._file, "<f8", "r", shape=(self.filled, self._width))
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    def cells(self, start: int, stop: int) -> Floats:
        return np.array(self._flat()[start:stop])

    def read(self, key: tuple[slice, ...], column: int) -> Floats:
        """Return one of the numbers of some cells of a full store. One that it lacks is 0."""
        if column >= self._width:
            return np.zeros([1] * len(key))

        def part(*slices: Any) -> Floats:
            return np.asarray(self._flat().reshape(*self._shape, self._width)[(*slices, column)])

        if self._file is None or not key:
            return part(*key)
        # Even a sparse read maps all the pages that it spans, so go a stretch at a time.
        rows = np.arange(*key[0].indices(self._shape[0]))
        span = len(rows) * abs(key[0].step or 1) * self.filled // self._shape[0]
        stretches = 1 + span // _STRETCH
        return np.concatenate([part(some, *key[1:]) for some in np.array_split(rows, stretches)])

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()
