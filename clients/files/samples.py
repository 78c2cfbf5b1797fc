"""Where the snapshots of a recording lie, and how a range of them is fetched."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import CF32, CI16, SampleType, as_complex

Decode = Callable[[NDArray[np.uint8]], NDArray[Any]]


@dataclass(frozen=True)
class Samples:
    elements: int
    snapshots: int
    read: Callable[[int, int], NDArray[Any]]  # (start, stop) to fresh CF32 or CI16 items, (snapshots, elements).
    full_scale: float | None = None  # As in a block.
    plain: tuple[Region, SampleType] | None = None  # Set if `read` only decodes these interleaved bytes.

    def between(self, start: int, stop: int) -> "Samples":
        plain = self.plain and (self.plain[0].part(start * self.elements * self.plain[1].size), self.plain[1])
        return replace(
            self, snapshots=stop - start, read=lambda first, last: self.read(start + first, start + last), plain=plain
        )


def in_memory(items: NDArray[Any], full_scale: float | None = None) -> Samples:
    return Samples(items.shape[1], len(items), lambda start, stop: items[start:stop], full_scale)


def interleaved(region: Region, kind: SampleType, elements: int) -> Samples:
    samples = stored(region, kind.size, kind.decode, elements, stretch=1)
    return replace(samples, full_scale=kind.full_scale, plain=(region, kind))


def stored(region: Region, item_bytes: int, decode: Decode, elements: int, stretch: int) -> Samples:
    """Return the whole snapshots of an array stored as (slabs, elements, stretch).

    `stretch` is how many samples of one channel lie together: 1 when interleaved, all when channel-major.
    """
    slab_bytes, channel_bytes = elements * stretch * item_bytes, stretch * item_bytes

    def read(start: int, stop: int) -> NDArray[Any]:
        (first, skip), last = divmod(start, stretch), (stop - 1) // stretch
        if stop - start >= stretch and (last + 1) * slab_bytes <= region.size:
            slabs = decode(region.rows([first * slab_bytes], (last + 1 - first) * slab_bytes))
            by_time = slabs.reshape(-1, elements, stretch).transpose(0, 2, 1).reshape(-1, elements)
            return by_time[skip : skip + stop - start]
        if first != last:
            return np.concatenate([read(start, last * stretch), read(last * stretch, stop)])
        begin = first * slab_bytes + skip * item_bytes
        return decode(region.rows(range(begin, begin + slab_bytes, channel_bytes), (stop - start) * item_bytes)).T

    slabs, left = divmod(region.size, slab_bytes)
    in_last_channel = max(left - (elements - 1) * channel_bytes, 0) // item_bytes
    return Samples(elements, slabs * stretch + in_last_channel, read)


def gathered(region: Region, item_bytes: int, decode: Decode, shape: tuple[int, ...], axes: Sequence[int]) -> Samples:
    """Return the snapshots of a whole row-major array whose channels run over several axes, the slowest first."""
    elements = math.prod(shape[axis] for axis in axes)
    times = [length for axis, length in enumerate(shape) if axis not in axes] or [1]

    def read(start: int, stop: int) -> NDArray[Any]:
        array = region.mapped().view(f"V{item_bytes}").reshape(shape)
        by_time = np.moveaxis(array, axes, range(-len(axes), 0))
        by_time = by_time if len(axes) < len(shape) else by_time[np.newaxis]
        picked = np.ascontiguousarray(by_time[np.unravel_index(np.arange(start, stop), times)])
        return decode(picked.reshape(-1, elements).view(np.uint8))

    return Samples(elements, math.prod(times), read)


def side_by_side(parts: Sequence[Samples], open_files: int) -> Samples:
    """Return the channels of all the parts, for as long as every one lasts. It may keep this many files open."""
    elements = sum(part.elements for part in parts)
    full_scale = parts[0].full_scale if len({part.full_scale for part in parts}) == 1 else None
    plain = [part.plain for part in parts if part.plain]
    if len(plain) == elements == len(parts) and len({kind for _, kind in plain}) == 1:
        regions = [region.held_open() if place < open_files else region for place, (region, _) in enumerate(plain)]
        read = partial(_read_channels, regions, plain[0][1])
    else:
        read = partial(_read_parts, parts, CI16 if all(part.read(0, 1).dtype == CI16 for part in parts) else CF32)
    return Samples(elements, min(part.snapshots for part in parts), read, full_scale)


def _read_channels(regions: Sequence[Region], kind: SampleType, start: int, stop: int) -> NDArray[Any]:
    """Read files of one channel and one type straight into one array, and decode them together."""
    rows = np.empty((len(regions), (stop - start) * kind.size), np.uint8)
    for region, row in zip(regions, rows, strict=True):
        region.fill([row], [start * kind.size])
    return kind.decode(rows).T


def _read_parts(parts: Sequence[Samples], item: np.dtype[Any], start: int, stop: int) -> NDArray[Any]:
    pieces = (part.read(start, stop) for part in parts)
    return np.concatenate([(piece if piece.dtype == item else as_complex(piece)).T for piece in pieces]).T


def scaled(samples: Samples, factor: complex) -> Samples:
    def read(start: int, stop: int) -> NDArray[np.complex64]:
        return as_complex(samples.read(start, stop)) * np.complex64(factor)

    return Samples(samples.elements, samples.snapshots, read)
