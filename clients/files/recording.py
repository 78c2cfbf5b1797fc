"""What every reader gives: segments of samples, each with its place in the stream, which are cut into blocks."""

import logging
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import msgspec
import numpy as np

from doastream.clients.files.geometry import EXACT, ROUNDED, Point, Pose, StatedArray, stated_array
from doastream.clients.files.sample_types import CF32, as_snapshots
from doastream.clients.files.samples import Samples
from doastream.service.messages.block import Block
from doastream.service.messages.header import MAX_MAGNITUDE, Layout, check_stream_id

# Small enough to stay in the processor's cache until it is reduced, large enough to hide the cost of a call.
BLOCK_BYTES = 1 << 20
MIN_BLOCK_SNAPSHOTS = 4096  # A channel-major file takes a system call for each channel of each block.
log = logging.getLogger(__name__)
_NO_POSE, _NO_ARRAY, _NO_LAYOUT = Pose(), StatedArray(), Layout()


@dataclass(frozen=True)
class Segment:
    """Snapshots with no gap or retune among them."""

    samples: Samples
    sample_index: int = 0
    time_ns: int | None = None
    sample_rate_hz: float | None = None
    center_frequency_hz: float | None = None
    end: bool = False  # The gap that follows is not loss.
    clipped: bool = False  # The radio says that a converter was overdriven.
    pose: Pose = _NO_POSE

    @property
    def stop_index(self) -> int:
        return self.sample_index + self.samples.snapshots

    def between(self, start_index: int, stop_index: int) -> "Segment":
        start, stop = start_index - self.sample_index, stop_index - self.sample_index
        if (start, stop) == (0, self.samples.snapshots):
            return self
        samples, end = self.samples.between(start, stop), self.end and stop_index == self.stop_index
        return replace(self, samples=samples, sample_index=start_index, time_ns=self._time_ns(start), end=end)

    def blocks(self, stream: str, max_snapshots: int | None = None, array: StatedArray = _NO_ARRAY) -> Iterator[Block]:
        step = max(BLOCK_BYTES // (self.samples.elements * CF32.itemsize), MIN_BLOCK_SNAPSHOTS)
        step += 8  # Channels that lie a power of two apart evict each other from the cache while they are interleaved.
        step = min(step, max_snapshots or step)
        for start in range(0, self.samples.snapshots, step):
            stop = min(start + step, self.samples.snapshots)
            yield Block.from_snapshots(
                stream,
                as_snapshots(self.samples.read(start, stop)),
                self.sample_index + start,
                sample_rate_hz=self.sample_rate_hz,
                center_frequency_hz=self.center_frequency_hz,
                spacing_m=array.spacing_m,
                layout=array.layout,
                time_ns=self._time_ns(start),
                end=self.end and stop == self.samples.snapshots,
                full_scale=self.samples.full_scale,
                clipped=self.clipped,
            )

    def _time_ns(self, start: int) -> int | None:
        if self.time_ns is None or not start:
            return self.time_ns
        return self.time_ns + round(start * 1e9 / self.sample_rate_hz) if self.sample_rate_hz else None


@dataclass(frozen=True)
class Segments:
    """Segments that are made afresh on each pass, since hours of bursts make too many to keep. None is empty."""

    walk: Callable[[], Iterator[Segment]]
    snapshots: int

    def __iter__(self) -> Iterator[Segment]:
        return self.walk()


@dataclass(frozen=True)
class Recording:
    name: str
    form: str  # How it was read, in words.
    segments: Sequence[Segment] | Segments
    notes: Sequence[str] = ()  # What the user should know, such as truncation.
    positions_m: Sequence[Point | None] = ()  # Of the elements, if the file states them.
    first_element: int | None = None  # Where its channels belong in a larger array, if the file says.
    from_service: bool = False  # `record` wrote it, so even a very low rate or frequency is in hertz.
    layout: Layout = _NO_LAYOUT  # What else the file says of the array.

    @cached_property
    def first(self) -> Segment:
        return next(iter(self.segments))

    @property
    def elements(self) -> int:
        return self.first.samples.elements

    @property
    def snapshots(self) -> int:
        if isinstance(self.segments, Segments):
            return self.segments.snapshots
        return sum(segment.samples.snapshots for segment in self.segments)

    @property
    def sample_rate_hz(self) -> float | None:
        return self.first.sample_rate_hz

    @property
    def center_frequency_hz(self) -> float | None:
        return self.first.center_frequency_hz

    @cached_property
    def array(self) -> StatedArray:
        return self._array_at(self.first.pose)

    @property
    def spacing_m(self) -> float | None:
        return self.array.spacing_m

    def _array_at(self, pose: Pose) -> StatedArray:
        try:
            return stated_array(self.positions_m, pose, self.layout, EXACT if self.from_service else ROUNDED)
        except ValueError as error:
            raise ValueError(f"its positions make no array ({error}); mend them or give --ignore-geometry") from None

    @property
    def summary(self) -> str:
        """A line that says how the file was read, and one for each note."""
        facts = [f"{self.elements} elements", f"{self.snapshots:,} snapshot{'s' * (self.snapshots > 1)}"]
        if self.sample_rate_hz:
            facts.append(f"{self.sample_rate_hz / 1e6:g} MS/s")
        if self.center_frequency_hz:
            facts.append(f"{self.center_frequency_hz / 1e6:g} MHz")
        facts += self.array.facts
        return "\n".join(f"{self.name}: {line}" for line in (f"{self.form}; {', '.join(facts)}", *self.notes))

    def blocks(self, max_snapshots: int | None = None, *, stream: str = "file") -> Iterator[Block]:
        """Yield the samples in order. Each block owns its memory, and the last has `end` set."""
        check_stream_id(stream)
        with blamed_on(self.name):
            array_at = lru_cache(1)(self._array_at)
            blocks = (
                block
                for each in _ended(self.segments)
                for block in each.blocks(stream, max_snapshots, array_at(each.pose))
            )
            yield from with_gaps_for_nan(blocks, self.name)


def _ended(segments: Iterable[Segment]) -> Iterator[Segment]:
    held = None
    for segment in segments:
        if held:
            yield held
        held = segment
    if held:
        yield replace(held, end=True)


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Put a file's name before whatever goes wrong in reading it."""
    try:
        yield
    except (ValueError, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise ValueError(f"{name}: {' '.join(str(error).split())}") from error
    except (struct.error, zlib.error, EOFError) as error:
        raise ValueError(f"{name}: it is truncated or damaged ({error})") from error


def cut_short(spare_bytes: int) -> list[str]:
    """Return the note for a file that ends inside a snapshot, if it does."""
    return [f"truncated: its last {spare_bytes:,} bytes are not a whole snapshot, and are left out"] * bool(spare_bytes)


def numeric_order(name: str) -> list[str | int]:
    """The sort key that puts ch2 before ch10."""
    return [int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"([0-9]{1,30})", name))]


def with_gaps_for_nan(blocks: Iterable[Block], name: str) -> Iterator[Block]:
    """Leave out the snapshots that hold NaN, so that they count as lost."""
    missing = held = 0
    for block in blocks:
        held += block.snapshots
        if block.header.dtype != "cf32_le" or block.samples.view(np.float32).max() <= MAX_MAGNITUDE:
            yield block
            continue
        parts = block.samples.view(np.float32)
        if (abs(parts) > MAX_MAGNITUDE).any():
            raise ValueError(f"it holds values beyond {MAX_MAGNITUDE:g}; check --dtype, or scale the samples down")
        whole = ~np.isnan(parts.max(axis=1))
        missing += block.snapshots - int(whole.sum())
        edges = np.flatnonzero(np.diff(whole, prepend=False, append=False)).reshape(-1, 2).tolist()
        for start, stop in edges:
            yield _part(block, start, stop)
        if block.header.end and not whole[-1]:
            yield _part(block, block.snapshots, block.snapshots)
    if missing == held:
        raise ValueError("every snapshot holds NaN; check --dtype, or leave out the channel that is missing")
    if missing:
        log.warning("%s: snapshots that hold NaN, and count as lost: %d", name, missing)


def _part(block: Block, start: int, stop: int) -> Block:
    header = block.header
    time_ns = None if start else header.time_ns
    if header.time_ns is not None and header.sample_rate_hz:
        time_ns = header.time_ns + round(start * 1e9 / header.sample_rate_hz)
    end = header.end and stop == block.snapshots
    header = msgspec.structs.replace(header, sample_index=header.sample_index + start, time_ns=time_ns, end=end)
    return Block(block.stream, header, block.samples[start:stop])
