"""A span of bytes on disk, read piece by piece. A memory map would count the whole file against the process."""

import tempfile
import weakref
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

COPY_BYTES = 1 << 20


class Unpacked:
    """A compressed array, written to a nameless temporary file so that it can be read in any order."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.file.writelines(pieces)
        self.size = self.file.tell()

    def open(self, mode: str, buffering: int) -> nullcontext[IO[bytes]]:
        return nullcontext(self.file)


@dataclass(frozen=True)
class Region:
    source: Path | Unpacked
    offset: int
    size: int

    @classmethod
    def of_file(cls, path: Path) -> "Region":
        return cls(path, 0, path.stat().st_size)

    @classmethod
    def of_pieces(cls, pieces: Iterable[bytes]) -> "Region":
        unpacked = Unpacked(pieces)
        return cls(unpacked, 0, unpacked.size)

    def part(self, start: int, size: int | None = None) -> "Region":
        """Return the bytes from `start` on, or as many of `size` as are there."""
        start = min(start, self.size)
        left = self.size - start
        return Region(self.source, self.offset + start, left if size is None else max(min(size, left), 0))

    def rows(self, starts: Iterable[int], size: int) -> NDArray[np.uint8]:
        """Read `size` bytes from each start, into one row each."""
        starts = list(starts)
        rows = np.empty((len(starts), size), np.uint8)
        # Opened for each read, because a file per channel would otherwise pass the limit on open files.
        with self.source.open("rb", buffering=0) as file:
            for start, row in zip(starts, rows, strict=True):
                file.seek(self.offset + start)
                if file.readinto(row) != size:  # type: ignore[attr-defined]
                    raise OSError("it became shorter while it was being read")
        return rows

    def read(self) -> bytes:
        return self.rows([0], self.size).tobytes()
