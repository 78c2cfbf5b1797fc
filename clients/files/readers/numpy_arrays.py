"""NumPy's .npy and .npz. NumPy parses the headers; the samples are read in place, and nothing is unpickled."""

import io
import math
import re
import tokenize
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from doastream.clients.files.options import FileOptions
from doastream.clients.files.readers.matrix import Matrix, choose_variable
from doastream.clients.files.recording import Recording
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import SampleType
from doastream.clients.files.zip_members import member_region, walk

_MAX_HEADER_BYTES = 16384
_WHOLE_HEADER = re.compile(rb"\} *\n")


def read_npy(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    return [_read_array(path, "NumPy array", Region.of_file(path), options, alone)]


def read_npz(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    try:
        if not zipfile.is_zipfile(path):
            return [_read_truncated_npz(path, options, alone)]
        with zipfile.ZipFile(path) as archive:
            members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
            openings = {}
            for name, info in members.items():
                with archive.open(info) as member:
                    openings[name] = member.read(_MAX_HEADER_BYTES)
            name = _choose_array(openings, options)
            region = member_region(path, archive, members[name])
    except (zipfile.BadZipFile, RuntimeError) as error:  # RuntimeError: encrypted, or an unknown compression.
        raise ValueError(f"it is truncated, damaged or not a .npz file ({error})") from error
    return [_read_array(path, f"NumPy array {name!r}", region, options, alone)]


def _read_truncated_npz(path: Path, options: FileOptions, alone: bool) -> Recording:
    members = {each.name[:-4]: each for each in walk(Region.of_file(path)) if each.name.endswith(".npy")}
    openings = {name: member.opening(_MAX_HEADER_BYTES) for name, member in members.items()}
    # The cut may fall inside the last array's header, which ends with a newline after its closing brace.
    openings = {name: opening for name, opening in openings.items() if _WHOLE_HEADER.search(opening)}
    if not openings:
        raise zipfile.BadZipFile("it begins with no array")
    try:
        name = _choose_array(openings, options)
    except ValueError as error:
        raise ValueError(f"it is truncated, and as far as it goes, {error}") from error
    recording = _read_array(path, f"NumPy array {name!r}", members[name].unpacked(), options, alone)
    return replace(recording, notes=[*recording.notes, "truncated: any arrays after the cut are missing"])


def _choose_array(openings: dict[str, bytes], options: FileOptions) -> str:
    headers = {name: _header(opening) for name, opening in openings.items()}
    complex_shapes = {name: shape for name, (shape, _, dtype, _) in headers.items() if dtype.kind == "c"}
    return choose_variable(complex_shapes, openings, options.variable)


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
    recording = matrix.recording(path, kind, matrix.samples(items, sample.size, sample.decode))
    if unread := region.part(start + items.size).size:  # As after several calls of numpy.save on one open file.
        return replace(recording, notes=[f"only its first array is read; the {unread:,} bytes after it are left out"])
    return recording
