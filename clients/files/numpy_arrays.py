"""NumPy's .npy and .npz. NumPy parses the headers; the samples are read in place, and nothing is unpickled."""

import io
import math
import struct
import tokenize
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from doastream.clients.files.matrix import Matrix, choose_variable
from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording
from doastream.clients.files.region import COPY_BYTES, Region
from doastream.clients.files.sample_types import SampleType
from doastream.clients.files.samples import stored

_MAX_HEADER_BYTES = 16384
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field.


def read_npy(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    return [_read_array(path, "NumPy array", Region.of_file(path), options, alone)]


def read_npz(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
            complex_shapes = {}
            for name, info in members.items():
                with archive.open(info) as member:
                    shape, _, dtype, _ = _header(member.read(_MAX_HEADER_BYTES))
                if dtype.kind == "c":
                    complex_shapes[name] = shape
            name = choose_variable(complex_shapes, members, options.variable)
            region = _member_region(path, archive, members[name])
    except (zipfile.BadZipFile, RuntimeError) as error:  # RuntimeError: encrypted, or an unknown compression.
        raise ValueError(f"it is truncated, damaged or not a .npz file ({error})") from error
    return [_read_array(path, f"NumPy array {name!r}", region, options, alone)]


def _member_region(path: Path, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Region:
    if info.compress_type == zipfile.ZIP_STORED:
        entry = Region.of_file(path).part(info.header_offset)
        lengths = _ZIP_LOCAL_HEADER.unpack(entry.part(0, _ZIP_LOCAL_HEADER.size).read())
        return entry.part(_ZIP_LOCAL_HEADER.size + sum(lengths), info.file_size)
    with archive.open(info) as member:
        return Region.of_pieces(iter(partial(member.read, COPY_BYTES), b""))


def _header(opening: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """Return an array's shape, whether it is column-major, its type, and where its items begin."""
    file, npy = io.BytesIO(opening), np.lib.format
    try:
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        return *read(file), file.tell()
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError("it has no valid NumPy header: it is damaged, or was not written by numpy.save") from error


def _read_array(path: Path, kind: str, region: Region, options: FileOptions, alone: bool) -> Recording:
    shape, column_major, dtype, start = _header(region.part(0, _MAX_HEADER_BYTES).read())
    if dtype.kind != "c":
        raise ValueError(f"its array is {dtype}, and bearings need complex IQ; save I + 1j * Q")
    sample = SampleType(np.empty(0, dtype).real.dtype)
    matrix = Matrix.oriented(shape, options, column_major=column_major, alone=alone)
    items = region.part(start, math.prod(shape) * sample.size)
    return matrix.recording(path, kind, stored(items, sample.size, sample.decode, matrix.elements, matrix.stretch))
