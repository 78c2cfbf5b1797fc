"""Where a WAV file's samples really end. Its header understates that past 4 GiB, and when its recorder crashed."""

import re
import struct
from dataclasses import dataclass

from doastream.clients.files.region import Region

_WRAP_BYTES = 1 << 32
_MAX_CHUNKS = 1000  # Before the samples.
_MAX_TRAILING_CHUNK_BYTES = 16 << 20
_CHUNK_NAME = re.compile(rb"[A-Za-z0-9_ ]{4}")


@dataclass(frozen=True)
class _Container:
    first_chunk: int
    chunk_header: struct.Struct  # The name and the size.
    counted_header_bytes: int  # How much of that header the size includes.
    alignment: int


_RIFF = _Container(12, struct.Struct("<4sI"), 0, 2)
_CONTAINERS = {b"RIFF": _RIFF, b"RF64": _RIFF, b"riff": _Container(40, struct.Struct("<4s12xQ"), 24, 8)}


def sample_bytes(file: Region) -> tuple[Region, list[str]] | None:
    """Return the samples of a RIFF, RF64 or Wave64 file, with a note if its header says otherwise."""
    magic = file.part(0, 4).read()
    if not (container := _CONTAINERS.get(magic)) or not (found := _data_chunk(file, container)):
        return None
    rest, stated = found
    if magic == b"RF64":
        stated = int.from_bytes(file.part(28, 8).read(), "little")
    if stated > rest.size:
        return rest, ["truncated: it is shorter than its header says; its whole snapshots are read"]
    wraps = (rest.size - stated) // _WRAP_BYTES if magic == b"RIFF" else 0
    size = stated + wraps * _WRAP_BYTES
    if not _ends_samples(rest.part(size + -size % container.alignment), container):
        return rest, ["truncated, or never closed by its recorder: the snapshots up to the file's end are read"]
    return rest.part(0, size), ["its header's size has wrapped round at 4 GiB; all of it is read"] * bool(wraps)


def _data_chunk(file: Region, container: _Container) -> tuple[Region, int] | None:
    """Return all that follows the data chunk's header, and the size that it states."""
    rest, header = file.part(container.first_chunk), container.chunk_header
    for _ in range(_MAX_CHUNKS):
        if rest.size < header.size:
            break
        name, size = header.unpack(rest.part(0, header.size).read())
        rest, size = rest.part(header.size), max(size - container.counted_header_bytes, 0)
        if name == b"data":
            return rest, size
        rest = rest.part(size + -size % container.alignment)
    return None


def _ends_samples(after: Region, container: _Container) -> bool:
    """Return whether these bytes are nothing, another chunk or an ID3 tag, and so not more samples."""
    opening = after.part(0, container.chunk_header.size).read()
    if len(opening) < container.chunk_header.size:
        return True
    name, size = container.chunk_header.unpack(opening)
    if name.startswith((b"ID3", b"TAG")):
        return after.size < _MAX_TRAILING_CHUNK_BYTES
    return bool(_CHUNK_NAME.fullmatch(name)) and size < _MAX_TRAILING_CHUNK_BYTES
