"""What NumPy and MATLAB files leave open: which array holds the samples, and which axis the elements."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording, Segment
from doastream.clients.files.region import Region
from doastream.clients.files.samples import Decode, Samples, gathered, stored
from doastream.dsp.array import MAX_ELEMENTS

_NAMES_SHOWN = 8


def listed(names: Collection[str]) -> str:
    shown = ", ".join(map(repr, list(names)[:_NAMES_SHOWN]))
    return shown + (f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else "")


def choose_variable(complex_shapes: dict[str, tuple[int, ...]], names: Collection[str], asked: str | None) -> str:
    """Return the array that was asked for, or the only complex one."""
    if asked in complex_shapes:
        return asked
    if asked in names:
        raise ValueError(f"{asked!r} is not a complex array, and bearings need complex IQ; save I + jQ")
    if asked is not None:
        raise ValueError(f"it has no variable {asked!r}; give --variable one of {listed(complex_shapes or names)}")
    arrays = [name for name, shape in complex_shapes.items() if math.prod(shape) > 1]
    if not arrays:
        raise ValueError(
            f"it holds no complex array, only {listed(names) or 'nothing'}; "
            "save I + jQ as a matrix, alone or in a single struct"
        )
    if len(arrays) > 1:
        raise ValueError(f"it holds {len(arrays)} complex arrays; give --variable one of {listed(arrays)}")
    return arrays[0]


@dataclass(frozen=True)
class Matrix:
    """An array's shape as its author saw it, with the axes that run over the elements, the slowest first."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    column_major: bool

    @classmethod
    def oriented(cls, shape: tuple[int, ...], options: FileOptions, *, column_major: bool, alone: bool) -> "Matrix":
        """Find the elements' axis. Among several files, a vector is a channel unless it may be one snapshot."""
        if not shape or min(shape) < 1:
            raise ValueError(f"its array has the shape {shape}, and so no snapshots")
        if options.axes:
            return cls(shape, _named_axes(shape, options.axes), column_major)
        flat, shape = len(shape) == 1, shape if len(shape) > 1 else (*shape, 1)
        vector = max(shape) == math.prod(shape)
        if not alone and vector and (flat or options.elements) and options.elements not in shape:
            return cls(shape, (shape.index(1),), column_major)
        if options.elements is not None:
            if options.elements not in shape:
                raise ValueError(
                    f"--elements is {options.elements}, but its array has the shape {shape}; --axis joins axes"
                )
            if len(shape) > 2 and shape.count(options.elements) > 1 and options.elements > 1:
                axes = " or ".join(str(axis) for axis, length in enumerate(shape) if length == options.elements)
                raise ValueError(f"its array has the shape {shape}; say which counts the antennas: --axis {axes}")
            return cls(shape, (shape.index(options.elements),), column_major)
        if len(shape) == 2:
            rows, columns = shape
            if columns > rows or (columns == 1 and rows <= MAX_ELEMENTS):
                return cls(shape, (0,), column_major)
            if rows > MAX_ELEMENTS:
                return cls(shape, (1,), column_major)
        raise ValueError(
            f"its array has the shape {shape}; say which length counts the antennas with --elements, "
            "or which axis with --axis"
        )

    @property
    def elements(self) -> int:
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def row_major(self) -> "Matrix":
        """The same array with its axes in the order of storage."""
        if not self.column_major:
            return self
        return Matrix(self.shape[::-1], tuple(len(self.shape) - 1 - axis for axis in self.axes), column_major=False)

    def samples(self, items: Region, item_bytes: int, decode: Decode) -> Samples:
        shape, axes = self.row_major.shape, self.row_major.axes
        if axes == tuple(range(axes[0], axes[-1] + 1)):
            return stored(items, item_bytes, decode, self.elements, stretch=math.prod(shape[axes[-1] + 1 :]))
        if items.size < math.prod(shape) * item_bytes:
            raise ValueError("it is truncated, and these axes can be joined only in a whole array")
        return gathered(items, item_bytes, decode, shape, axes)

    def recording(self, path: Path, kind: str, samples: Samples) -> Recording:
        roles = dict.fromkeys(self.axes, "elements")
        if len(self.axes) > 1:
            roles |= {self.axes[0]: "elements: slowest", self.axes[-1]: "elements: fastest"}
        axes = ", ".join(roles.get(axis, "snapshots") for axis in range(len(self.shape)))
        promised = math.prod(self.shape) // self.elements
        notes = [f"truncated: {samples.snapshots:,} of its {promised:,} snapshots are whole"]
        form = f"{kind} of shape {self.shape}, taken as ({axes})"
        return Recording(path.name, form, [Segment(samples)], notes if samples.snapshots < promised else [])


def _named_axes(shape: tuple[int, ...], named: Sequence[int]) -> tuple[int, ...]:
    axes = tuple(axis % len(shape) for axis in named if -len(shape) <= axis < len(shape))
    if len(set(axes)) < len(named):
        raise ValueError(f"its array has the shape {shape}, so --axis takes 0 to {len(shape) - 1}, each at most once")
    return axes
