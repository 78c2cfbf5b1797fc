"""From a SigMF recording's captures to its segments, in memory that does not grow with their number."""

import cmath
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from doastream.clients.files.geometry import Pose
from doastream.clients.files.recording import Segment, Segments, cut_short
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import SampleType
from doastream.clients.files.samples import interleaved, scaled
from doastream.clients.files.sigmf.metadata import Capture, ElementGeometry, Metadata
from doastream.clients.files.timeline import positive

_DATETIME_STEP_NS = 1000  # Most writers stop at microseconds.

# A capture, its time, its sample index, and the first byte and the number of bytes that the captures allot to it.
_Placed = tuple[Capture, int | None, int, int, int]


class Captures:
    """Making one checks and counts every capture. Its segments are made on later passes over the metadata."""

    def __init__(self, metadata: Metadata, data: Region, kind: SampleType) -> None:
        self._metadata, self._data, self._kind = metadata, data, kind
        self._snapshot_bytes = metadata.whole.channels * kind.size
        self._rate_hz = positive(metadata.whole.sample_rate_hz)
        self.notes: list[str] = []
        self.geometry: ElementGeometry | None = None
        self.segments = Segments(self._segments, self._survey())

    def _survey(self) -> int:
        """Note all that is cut or skipped, and return how many snapshots are left."""
        skipped, skipped_snapshots = Counter[str](), Counter[str]()
        kept = spare_bytes = beyond = untimed = 0
        moved = rolled = False
        for capture, time_ns, _, start_byte, size in self._placed():
            snapshots, spare = divmod(max(min(size, self._data.size - start_byte), 0), self._snapshot_bytes)
            spare_bytes += spare
            beyond += start_byte > self._data.size
            if unfit := capture.unfit:
                skipped[unfit] += 1
                skipped_snapshots[unfit] += snapshots
                continue
            kept += snapshots
            untimed += time_ns is None and capture.moment is not None
            rolled |= bool((capture.roll_deg or 0) % 360)
            if capture.geometry:
                self.geometry = self.geometry or capture.geometry
                moved |= capture.geometry != self.geometry
        self.notes += cut_short(spare_bytes)
        if beyond:
            self.notes.append(f"truncated: captures that lie beyond its samples: {beyond:,}")
        for unfit, count in skipped.items():
            self.notes.append(f"captures {unfit} skipped: {count:,}, with {skipped_snapshots[unfit]:,} snapshots")
        if untimed:
            self.notes.append(f"captures whose core:datetime is no Unix time, and is left out: {untimed:,}")
        if moved:
            self.notes.append("its elements move between captures; the first positions are used")
        if rolled:
            self.notes.append("its aperture is rolled, which turns the positions that it states, and no others")
        return kept

    def _placed(self) -> Iterator[_Placed]:
        offset, captures = self._metadata.whole.offset, self._metadata.captures()
        capture, time_ns = next(captures, (Capture(), None))
        # The specification leaves open whether sample_start counts from core:offset or from the file's start.
        origin = offset if capture.start >= offset else 0
        if capture.start > origin:
            captures, capture, time_ns = chain([(capture, time_ns)], captures), Capture(origin), None
        start_byte = 0
        for following in chain(captures, [None]):
            start_byte += capture.header_bytes
            size = (following[0].start - capture.start) * self._snapshot_bytes if following else self._data.size
            if size < 0:
                raise ValueError("its captures are not sorted by core:sample_start")
            index = capture.start - origin + offset if capture.global_index is None else capture.global_index
            yield capture, time_ns, index, start_byte, size
            start_byte += size
            capture, time_ns = following or (capture, time_ns)

    def _segments(self) -> Iterator[Segment]:
        """Yield each segment once the next one is known, since only the captures in between tell of a pause."""
        held: Segment | None = None
        earlier: tuple[Capture, int | None] | None = None
        paused, pose = False, Pose()
        for capture, time_ns, index, start_byte, size in self._placed():
            paused |= earlier is not None and self._is_pause(*earlier, capture, time_ns)
            earlier, region = (capture, time_ns), self._data.part(start_byte, size)
            pose = capture.pose(pose)
            if capture.unfit or region.size < self._snapshot_bytes:
                continue
            if held:
                yield replace(held, end=True) if paused else held
            held, paused = self._segment(capture, time_ns, index, region, pose), False
        if held:
            yield replace(held, end=paused)

    def _segment(self, capture: Capture, time_ns: int | None, index: int, region: Region, pose: Pose) -> Segment:
        whole = self._metadata.whole
        samples = interleaved(region, self._kind, whole.channels)
        if full_scale := capture.full_scale or whole.full_scale:
            samples = replace(samples, full_scale=full_scale)
        if capture.phase_offset_deg:
            samples = scaled(samples, cmath.exp(-1j * math.radians(capture.phase_offset_deg)))
        frequency_hz = positive(capture.center_frequency_hz)
        return Segment(samples, index, time_ns, self._rate_hz, frequency_hz, clipped=capture.clipped, pose=pose)

    def _is_pause(self, capture: Capture, time_ns: int | None, following: Capture, following_ns: int | None) -> bool:
        """Return whether the recorder meant to stop between these captures, so that no loss is to be counted."""
        if following.follows_end is not None:
            return following.follows_end
        if following.unfit:
            return True
        if following.global_index is not None or time_ns is None or following_ns is None or not self._rate_hz:
            return False
        expected_ns = (following.start - capture.start) * 1e9 / self._rate_hz
        return abs(following_ns - time_ns - expected_ns) > _DATETIME_STEP_NS + 1e9 / self._rate_hz
