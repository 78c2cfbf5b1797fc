"""Frames from KrakenSDR's Heimdall firmware, as its recorder saves them (.iqf) and its IQ server sends them."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from doastream.clients.files.recording import Recording, Segment
from doastream.clients.files.region import COPY_BYTES, Region
from doastream.clients.files.sample_types import SampleType
from doastream.clients.files.samples import Samples, stored
from doastream.clients.files.timeline import UNIX_TIMES_NS, positive
from doastream.service.messages.header import Layout

HEADER_BYTES = 1024
MAX_CHANNELS = 32  # The header has room for no more gains.
MAX_PAYLOAD_BYTES = 1 << 30
UNSTATED_ARRAY = "a Kraken does not state its array; for its usual circle, give --array circle and --radius-m"
SYNC_WORD = bytes.fromhex("5ab9f72b")

_FIELDS = struct.Struct("<4xI20xI8xQ8xQI4xQ4xI12xII128xII4xI")  # Those of `Frame`, in its order.
_CF32 = SampleType.named("cf32_le")


@dataclass(frozen=True)
class Frame:
    """A frame's header. The payload that follows it is channel-major."""

    frame_type: int
    elements: int
    center_frequency_hz: int
    sample_rate_hz: int
    snapshots: int
    end_time_ms: int
    number: int  # Rises by one for each frame of any type.
    bit_depth: int
    clipped_mask: int  # Bit m is set if channel m clipped.
    delays_aligned: int
    phases_aligned: int
    noise_source_on: int

    @classmethod
    def parse(cls, header: bytes) -> "Frame":
        if not header.startswith(SYNC_WORD):
            raise ValueError("a frame does not begin with Kraken's sync word")
        frame = cls(*_FIELDS.unpack_from(header))
        if frame.elements > MAX_CHANNELS or frame.payload_bytes > MAX_PAYLOAD_BYTES:
            raise ValueError(f"a frame claims {frame.elements} channels of {frame.snapshots:,} samples, past the limit")
        if frame.usable and frame.bit_depth != 32:
            raise ValueError(f"a frame has {frame.bit_depth}-bit samples, not the 32 of the firmware's output")
        return frame

    @property
    def payload_bytes(self) -> int:
        return self.snapshots * self.elements * 2 * self.bit_depth // 8

    @property
    def usable(self) -> bool:
        """Whether it holds the antennas' aligned signals. The calibration noise would look like a steady source."""
        aligned = self.delays_aligned and self.phases_aligned
        return bool(self.frame_type == 0 and aligned and not self.noise_source_on and self.snapshots and self.elements)

    @property
    def clipped_channels(self) -> list[int]:
        """Those whose converter overloaded. Filtering and calibration leave no sign of it in the samples."""
        return [channel for channel in range(self.elements) if self.clipped_mask >> channel & 1]

    def segment(self, samples: Samples) -> Segment:
        tuning = positive(self.sample_rate_hz), positive(self.center_frequency_hz)
        return Segment(
            samples, self.number * self.snapshots, self._time_ns(), *tuning, clipped=bool(self.clipped_channels)
        )

    def _time_ns(self) -> int | None:
        """The first snapshot's time, to the few ms that the host's stamp allows."""
        if not self.sample_rate_hz:
            return None
        time_ns = self.end_time_ms * 10**6 - self.snapshots * 10**9 // self.sample_rate_hz
        return time_ns if time_ns in UNIX_TIMES_NS else None


def read_iqf(paths: Sequence[Path]) -> Recording:
    """Read the frames of these files, one after another."""
    segments, notes, skipped = list[Segment](), [UNSTATED_ARRAY], 0
    clipped_channels, dropped, last_number = set[int](), 0, None
    for path in paths:
        region = Region.of_file(path)
        while True:
            if region.size < HEADER_BYTES:
                notes.append(f"truncated: {path.name} ends inside a header")
                break
            frame = Frame.parse(region.part(0, HEADER_BYTES).read())
            payload = region.part(HEADER_BYTES, frame.payload_bytes)
            if last_number is not None:
                dropped += max(frame.number - last_number - 1, 0)
            last_number = frame.number
            if frame.usable:
                clipped_channels.update(frame.clipped_channels)
                samples = stored(payload, _CF32.size, _CF32.decode, frame.elements, frame.snapshots)
                segments.append(frame.segment(samples))
                if samples.snapshots < frame.snapshots:
                    notes.append(f"truncated: {samples.snapshots:,} snapshots of {path.name}'s last frame are whole")
            else:
                skipped += 1
                segments[-1:] = [replace(segment, end=True) for segment in segments[-1:]]
            region = _after_padding(region.part(HEADER_BYTES + frame.payload_bytes))
            if not SYNC_WORD.startswith(region.part(0, len(SYNC_WORD)).read()):
                notes.append(f"damaged: the last {region.size:,} bytes of {path.name} begin no frame, and are left out")
                break
            if not region.size:
                break
    if skipped and not segments:
        raise ValueError("it holds only calibration, dummy or unsynchronised frames; record once the Kraken has locked")
    if skipped:
        notes.append(f"calibration, dummy or unsynchronised frames skipped: {skipped}")
    if dropped:
        notes.append(f"frames missing between these: {dropped:,}")
    if clipped_channels:
        notes.append(f"channels {sorted(clipped_channels)} clip in some frames; lower the Kraken's gain")
    name = paths[0].name if len(paths) == 1 else f"{paths[0].name} to {paths[-1].name}"
    return Recording(name, "KrakenSDR frames", segments, notes, layout=Layout(calibrated=True))


def _after_padding(region: Region) -> Region:
    """Pass over the zeros with which the stock recorder pads a frame. They lie between frames if files were joined."""
    size = len(SYNC_WORD)  # Mostly there are none.
    while piece := region.part(0, size).read():
        rest = piece.lstrip(b"\0")
        region, size = region.part(len(piece) - len(rest)), COPY_BYTES
        if rest:
            break
    return region
