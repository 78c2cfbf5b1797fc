"""MATLAB files: version 5 (`save -v6` and `-v7`) and version 7.3, which is HDF5.

Version 5 is parsed here because scipy.io.loadmat holds the whole matrix in memory, and gives nothing of a
truncated one.
"""

import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doastream.clients.files.options import FileOptions
from doastream.clients.files.readers.matrix import Matrix, choose_variable
from doastream.clients.files.recording import Recording
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import from_parts
from doastream.clients.files.samples import Samples

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_NUMBER_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_STRUCT_CLASS, _NUMERIC_CLASSES, _COMPLEX_FLAG = 2, range(6, 16), 0x800
_MAX_NESTING = 16  # Of structs.
_MAX_DESCRIPTION_BYTES = 4096  # Flags, dimensions and name.
_HDF5_CACHE_BYTES = 64 << 20  # Holds a row of compressed chunks, so that none is inflated twice.


def read_mat(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    version = Region.of_file(path).part(_HEADER_BYTES - 4, 4).read()
    if version == b"\x00\x02IM":
        return [_read_hdf5(path, options, alone)]
    if version not in (b"\x00\x01IM", b"\x01\x00MI"):
        raise ValueError("it is not a MATLAB file of version 5 to 7.3; in MATLAB or Octave, use `save -v7`")
    return [_read_version_5(path, "<" if version.endswith(b"IM") else ">", options, alone)]


@dataclass(frozen=True)
class _Element:
    """A tagged piece of a version 5 file."""

    code: int
    content: Region


def _elements(region: Region, order: str) -> Iterator[_Element]:
    while region.size >= 8:
        code, size = struct.unpack(f"{order}II", region.part(0, 8).read())
        if code >> 16:  # Up to four bytes share their tag's eight.
            yield _Element(code & 0xFFFF, region.part(4, code >> 16))
            size = 0
        else:
            yield _Element(code, region.part(8, size))
        region = region.part(8 + size + (0 if code == _COMPRESSED else -size % 8))


def _fields(variable: _Element, order: str, *, whole: bool) -> Iterator[_Element]:
    """Return a variable's flags, dimensions and name, then its real and its imaginary parts."""
    if variable.code == _MATRIX:
        return _elements(variable.content, order)
    if whole:
        return _elements(Region.of_pieces(variable.content.inflated()).part(8), order)
    opening = next(variable.content.part(0, _MAX_DESCRIPTION_BYTES).inflated(), b"")
    return _elements(Region.of_pieces([opening]).part(8), order)


def _variables(
    named: Iterable[tuple[str | None, _Element]], order: str, depth: int = 0
) -> Iterator[tuple[str, _Element, tuple[int, ...] | None]]:
    """Yield each variable and each field of a single struct, as `rx.iq`, with its shape if it is complex."""
    for field_name, variable in named:
        if variable.code not in (_MATRIX, _COMPRESSED):
            raise ValueError(f"it is damaged: a variable has the unknown type {variable.code}")
        fields = islice(_fields(variable, order, whole=False), 3)
        description = [field.content.part(0, _MAX_DESCRIPTION_BYTES).read() for field in fields]
        if len(description) < 3:  # An empty field, or the place where the file was cut.
            continue
        (flags,) = struct.unpack_from(f"{order}I", description[0])
        name = field_name or description[2].decode(errors="replace")
        shape = tuple(np.frombuffer(description[1], f"{order}i4").tolist())
        yield name, variable, shape if flags & _COMPLEX_FLAG and flags & 0xFF in _NUMERIC_CLASSES else None
        if flags & 0xFF == _STRUCT_CLASS and math.prod(shape) == 1 and depth < _MAX_NESTING:
            yield from _variables(_struct_fields(name, variable, order), order, depth + 1)


def _struct_fields(name: str, variable: _Element, order: str) -> Iterator[tuple[str, _Element]]:
    """After its description, a struct has the width of its fields' names, those names, and then the fields."""
    fields = islice(_fields(variable, order, whole=True), 3, None)
    width, names = next(fields, None), next(fields, None)
    if width and names and (step := struct.unpack_from(f"{order}I", width.content.part(0, 4).read())[0]):
        for start, field in zip(range(0, names.content.size, step), fields, strict=False):
            field_name = names.content.part(start, min(step, _MAX_DESCRIPTION_BYTES)).read().partition(b"\0")[0]
            yield f"{name}.{field_name.decode(errors='replace')}", field


def _read_version_5(path: Path, order: str, options: FileOptions, alone: bool) -> Recording:
    variables, complex_shapes = {}, {}
    top_level = ((None, variable) for variable in _elements(Region.of_file(path).part(_HEADER_BYTES), order))
    for name, variable, shape in _variables(top_level, order):
        variables[name] = variable
        if shape:
            complex_shapes[name] = shape
        if name == options.variable and shape:  # Looking further would unpack every struct.
            break
    name = choose_variable(complex_shapes, variables, options.variable)
    matrix = Matrix.oriented(complex_shapes[name], options, column_major=True, alone=alone)
    parts = list(islice(_fields(variables[name], order, whole=True), 3, 5))
    if len(parts) < 2:
        raise ValueError(f"it is truncated before the imaginary parts of {name!r}, so no snapshot is whole")
    real, imaginary = (_plane(part, order, matrix) for part in parts)
    samples = Samples(
        matrix.elements,
        min(real.snapshots, imaginary.snapshots),
        lambda start, stop: from_parts(real.read(start, stop), imaginary.read(start, stop)),
    )
    return matrix.recording(path, f"MATLAB variable {name!r}", samples)


def _plane(part: _Element, order: str, matrix: Matrix) -> Samples:
    """Return the real or the imaginary parts. MATLAB stores each in the smallest type that holds it."""
    if part.code not in _NUMBER_TYPES:
        raise ValueError(f"it is damaged: its numbers have the unknown type {part.code}")
    dtype = np.dtype(order + _NUMBER_TYPES[part.code])
    numbers = part.content.part(0, math.prod(matrix.shape) * dtype.itemsize)
    return matrix.samples(numbers, dtype.itemsize, lambda raw: raw.view(dtype))


def _read_hdf5(path: Path, options: FileOptions, alone: bool) -> Recording:
    try:
        import h5py
    except ImportError as error:
        raise ValueError("MATLAB 7.3 files need the files extra: pip install h5py") from error
    try:
        file = h5py.File(path, "r", rdcc_nbytes=_HDF5_CACHE_BYTES)
        names: list[str] = []
        file.visit(names.append)  # A struct is a group. What cells and arrays of structs hold lies under #refs#.
        variables = {str(name).replace("/", "."): file[name] for name in names if name[:1] != "#"}
        complex_shapes = {
            name: variable.shape[::-1]  # HDF5 is row-major, so it sees MATLAB's axes in reverse.
            for name, variable in variables.items()
            if isinstance(variable, h5py.Dataset) and variable.dtype.names == ("real", "imag")
        }
    except (OSError, KeyError, RuntimeError, TypeError) as error:
        raise ValueError(f"it is truncated or damaged, and HDF5 gives nothing of such a file ({error})") from error
    name = choose_variable(complex_shapes, variables, options.variable)
    matrix = Matrix.oriented(complex_shapes[name], options, column_major=True, alone=alone)
    dataset, axes = variables[name], matrix.row_major.axes
    snapshots = dataset.size // matrix.elements
    slowest = next((axis for axis in range(dataset.ndim) if axis not in axes), None)  # Of the axes of time.
    per_index = 1 if slowest is None else snapshots // dataset.shape[slowest]

    def read(start: int, stop: int) -> NDArray[Any]:
        steps = slice(start // per_index, -(-stop // per_index))
        piece = dataset[tuple(steps if axis == slowest else slice(None) for axis in range(dataset.ndim))]
        piece = np.moveaxis(piece, axes, range(-len(axes), 0)).reshape(-1, matrix.elements)
        piece = piece[start % per_index :][: stop - start]
        return from_parts(piece["real"], piece["imag"])

    return matrix.recording(path, f"MATLAB 7.3 variable {name!r}", Samples(matrix.elements, snapshots, read))
