"""A zip archive's members, found from their own headers. `zipfile` needs the index, which a truncated one has lost."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from doastream.clients.files.region import COPY_BYTES, Region

_MAGIC = b"PK\x03\x04"
_HEADER = struct.Struct("<8xH8xI4xHH")  # The method, the packed size, and the lengths of the name and the extra field.
_ZIP64_SIZE = slice(12, 20)  # The packed size in the extra field, where the header's 32 bits are all set.


@dataclass(frozen=True)
class Member:
    name: str
    deflated: bool
    content: Region

    def opening(self, size: int) -> bytes:
        start = self.content.part(0, size)
        return next(start.inflated(-zlib.MAX_WBITS), b"")[:size] if self.deflated else start.read()

    def unpacked(self) -> Region:
        return Region.of_pieces(self.content.inflated(-zlib.MAX_WBITS)) if self.deflated else self.content


def member_at(rest: Region, size: int | None = None) -> Member:
    """Return the member whose header begins the region. One that was never finished states no size, and runs on."""
    method, stated, name_bytes, extra_bytes = _HEADER.unpack(rest.part(0, _HEADER.size).read())
    name, extra = rest.part(_HEADER.size, name_bytes).read(), rest.part(_HEADER.size + name_bytes, extra_bytes).read()
    if size is None:
        size = (int.from_bytes(extra[_ZIP64_SIZE], "little") if stated == 0xFFFFFFFF else stated) or None
    content = rest.part(_HEADER.size + name_bytes + extra_bytes, size)
    return Member(name.decode(errors="replace"), method == zipfile.ZIP_DEFLATED, content)


def member_region(path: Path, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Region:
    """Return a member of an intact archive: in place, unless it is compressed."""
    if info.compress_type == zipfile.ZIP_STORED:
        return member_at(Region.of_file(path).part(info.header_offset), info.file_size).content
    with archive.open(info) as member:
        return Region.of_pieces(iter(partial(member.read, COPY_BYTES), b""))


def walk(archive: Region) -> Iterator[Member]:
    rest = archive
    while rest.size >= _HEADER.size and rest.part(0, len(_MAGIC)).read() == _MAGIC:
        member = member_at(rest)
        yield member
        rest = archive.part(member.content.offset + member.content.size - archive.offset)
