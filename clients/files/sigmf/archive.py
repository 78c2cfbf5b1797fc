"""The files inside a SigMF archive: a tar, which may be compressed, or a zip."""

import gzip
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path, PurePosixPath

from doastream.clients.files.region import COPY_BYTES, Region
from doastream.clients.files.zip_members import member_region

_UNPACKERS: dict[str, Callable[[Path], BufferedIOBase]] = {".gz": gzip.GzipFile, ".xz": lzma.LZMAFile}
SUFFIXES = (".sigmf", ".sigmf.zip", *(f".sigmf{suffix}" for suffix in _UNPACKERS))

Members = dict[PurePosixPath, Region]


def archive_members(path: Path) -> tuple[Members, list[str]]:
    """Locate an archive's files, and say whether it is truncated. Only what is compressed is copied."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        members, notes = _zip_members(path), list[str]()
    else:
        whole = Region.of_pieces(_unpacked(_UNPACKERS[suffix](path))) if suffix in _UNPACKERS else Region.of_file(path)
        members, notes = _tar_members(whole)
    # macOS adds a ._NAME of its own beside each file.
    return {name: region for name, region in members.items() if not name.name.startswith("._")}, notes


def _unpacked(file: BufferedIOBase) -> Iterator[bytes]:
    try:
        with file, suppress(EOFError):  # The tar inside shows where it was cut.
            while piece := file.read1(COPY_BYTES):
                yield piece
    except lzma.LZMAError as error:
        raise ValueError(f"it is damaged, or not compressed with xz ({error})") from error


def _tar_members(whole: Region) -> tuple[Members, list[str]]:
    members, truncated = Members(), ["truncated: the archive stops short; its whole snapshots are read"]
    with whole.source.open("rb", buffering=-1) as file:
        file.seek(0)
        try:
            with tarfile.open(fileobj=file, mode="r:") as archive:
                for member in archive:
                    if member.issparse():
                        raise ValueError("it is a sparse archive; unpack it with tar first")
                    if member.isfile():
                        members[PurePosixPath(member.name)] = whole.part(member.offset_data, member.size)
                # A tar ends with a block of zeros, but `tarfile` also stops quietly at a cut or damaged header.
                closed = whole.part(archive.offset, tarfile.BLOCKSIZE).read() == bytes(tarfile.BLOCKSIZE)
        except tarfile.TarError as error:
            if not members:
                raise ValueError(f"it is not a tar archive ({error}); if compressed, add .gz, .xz or .zip") from error
            closed = False
    return members, [] if closed else truncated


def _zip_members(path: Path) -> Members:
    try:
        with zipfile.ZipFile(path) as archive:
            files = (info for info in archive.infolist() if not info.is_dir())
            return {PurePosixPath(info.filename): member_region(path, archive, info) for info in files}
    except (zipfile.BadZipFile, RuntimeError) as error:  # RuntimeError: encrypted, or an unknown compression.
        raise ValueError(f"it is truncated, damaged or not a zip archive ({error})") from error
