"""A span of bytes on disk, read piece by piece. A memory map would count the whole file against the process."""

import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

COPY_BYTES = 1 << 20


class OpenFile:
    """A file that stays open for as long as a region refers to it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        weakref.finalize(self, file.close)

    def open(self, mode: str, buffering: int) -> nullcontext[IO[bytes]]:
        return nullcontext(self.file)


@dataclass(frozen=True)
class Region:
    source: Path | OpenFile
    offset: int
    size: int

    @classmethod
    def of_file(cls, path: Path) -> "Region":
        return cls(path, 0, path.stat().st_size)

    @classmethod
    def of_pieces(cls, pieces: Iterable[bytes]) -> "Region":
        """Write what was unpacked to a nameless temporary file, so that it can be read in any order."""
        unpacked = OpenFile(tempfile.TemporaryFile())  # noqa: SIM115
        unpacked.file.writelines(pieces)
        unpacked.file.flush()
        return cls(unpacked, 0, unpacked.file.tell())

    def held_open(self) -> "Region":
        """Return the same bytes, without the cost of opening their file for each read."""
        if isinstance(self.source, OpenFile):
            return self
        return Region(OpenFile(self.source.open("rb", buffering=0)), self.offset, self.size)

    def part(self, start: int, size: int | None = None) -> "Region":
        """Return the bytes from `start` on, or as many of `size` as are there."""
        start = min(start, self.size)
        left = self.size - start
        return Region(self.source, self.offset + start, left if size is None else max(min(size, left), 0))

    def fill(self, rows: Iterable[NDArray[np.uint8]], starts: Iterable[int]) -> None:
        """Fill each row with the bytes from its start on."""
        with self.source.open("rb", buffering=0) as file:
            for start, row in zip(starts, rows, strict=True):
                file.seek(self.offset + start)
                if file.readinto(row) != len(row):  # type: ignore[attr-defined]
                    raise OSError("it became shorter while it was being read")

    def rows(self, starts: Sequence[int], size: int) -> NDArray[np.uint8]:
        """Read `size` bytes from each start, into one row each."""
        rows = np.empty((len(starts), size), np.uint8)
        self.fill(rows, starts)
        return rows

    def mapped(self) -> NDArray[np.uint8]:
        """Map the bytes, for picking scattered ones. Drop the map after each use, which gives its pages back."""
        with self.source.open("rb", buffering=0) as file:
            return np.asarray(np.memmap(file, np.uint8, "r", self.offset, self.size))

    def read(self) -> bytes:
        return self.rows([0], self.size).tobytes()

    def inflated(self, window_bits: int = zlib.MAX_WBITS) -> Iterator[bytes]:
        """Yield, in pieces, as much as these deflated bytes hold, even if they stop short."""
        inflater = zlib.decompressobj(window_bits)
        for start in range(0, self.size, COPY_BYTES):
            waiting = self.part(start, COPY_BYTES).read()
            while not inflater.eof and (piece := inflater.decompress(waiting, COPY_BYTES)):
                yield piece
                waiting = inflater.unconsumed_tail
