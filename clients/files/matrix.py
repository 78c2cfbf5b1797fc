"""What NumPy and MATLAB files leave open: which array holds the samples, and which axis the elements."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording, Segment
from doastream.clients.files.samples import Samples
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
        raise ValueError(f"it holds no complex array, only {listed(names) or 'nothing'}; save I + jQ as a plain matrix")
    if len(arrays) > 1:
        raise ValueError(f"it holds {len(arrays)} complex arrays; give --variable one of {listed(arrays)}")
    return arrays[0]


@dataclass(frozen=True)
class Matrix:
    """An array's shape as its author saw it, with the axis that runs over the elements."""

    shape: tuple[int, ...]
    axis: int
    column_major: bool

    @classmethod
    def oriented(cls, shape: tuple[int, ...], options: FileOptions, *, column_major: bool, alone: bool) -> "Matrix":
        """Find the elements' axis. Among several files, a vector is a channel unless it may be one snapshot."""
        if not shape or min(shape) < 1:
            raise ValueError(f"its array has the shape {shape}, and so no snapshots")
        flat, shape = len(shape) == 1, shape if len(shape) > 1 else (*shape, 1)
        vector = max(shape) == math.prod(shape)
        if not alone and vector and (flat or options.elements) and options.elements not in shape:
            return cls(shape, shape.index(1), column_major)
        if options.elements is not None:
            if options.elements not in shape:
                raise ValueError(f"--elements is {options.elements}, but its array has the shape {shape}")
            return cls(shape, shape.index(options.elements), column_major)
        if len(shape) == 2:
            rows, columns = shape
            if columns > rows or (columns == 1 and rows <= MAX_ELEMENTS):
                return cls(shape, 0, column_major)
            if rows > MAX_ELEMENTS:
                return cls(shape, 1, column_major)
        raise ValueError(f"its array has the shape {shape}; say with --elements which length counts the antennas")

    @property
    def elements(self) -> int:
        return self.shape[self.axis]

    @property
    def stretch(self) -> int:
        """How many samples of one channel lie together on disk."""
        return math.prod(self.shape[: self.axis] if self.column_major else self.shape[self.axis + 1 :])

    def recording(self, path: Path, kind: str, samples: Samples) -> Recording:
        axes = ", ".join("elements" if axis == self.axis else "snapshots" for axis in range(len(self.shape)))
        promised = math.prod(self.shape) // self.elements
        notes = [f"truncated: {samples.snapshots:,} of its {promised:,} snapshots are whole"]
        form = f"{kind} of shape {self.shape}, taken as ({axes})"
        return Recording(path.name, form, [Segment(samples)], notes if samples.snapshots < promised else [])
