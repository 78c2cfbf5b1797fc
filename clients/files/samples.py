"""Where the snapshots of a recording lie, and how a range of them is fetched."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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


def in_memory(items: NDArray[Any], full_scale: float | None = None) -> Samples:
    return Samples(items.shape[1], len(items), lambda start, stop: items[start:stop], full_scale)


def interleaved(region: Region, kind: SampleType, elements: int) -> Samples:
    return replace(stored(region, kind.size, kind.decode, elements, stretch=1), full_scale=kind.full_scale)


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


def side_by_side(parts: Sequence[Samples]) -> Samples:
    """Return the channels of all the parts, for as long as every one lasts."""
    elements = sum(part.elements for part in parts)
    item = CI16 if all(part.read(0, 1).dtype == CI16 for part in parts) else CF32

    def read(start: int, stop: int) -> NDArray[Any]:
        rows, row = np.empty((elements, stop - start), item), 0
        for part in parts:
            piece = part.read(start, stop)
            rows[row : row + part.elements] = (piece if piece.dtype == item else as_complex(piece)).T
            row += part.elements
        return rows.T

    full_scale = parts[0].full_scale if len({part.full_scale for part in parts}) == 1 else None
    return Samples(elements, min(part.snapshots for part in parts), read, full_scale)


def scaled(samples: Samples, factor: complex) -> Samples:
    def read(start: int, stop: int) -> NDArray[np.complex64]:
        return as_complex(samples.read(start, stop)) * np.complex64(factor)

    return Samples(samples.elements, samples.snapshots, read)
