"""Reduces what the array heard of one reference, from a recording or a running service, to one covariance."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from doastream.clients.files.recording import Recording
from doastream.clients.transport.raw_feed import TappedStream
from doastream.dsp.array import Complex
from doastream.dsp.calibration import Reference, hear
from doastream.dsp.flags import Flag
from doastream.dsp.reference_steadiness import MOST_STRETCHES, Stretches, largest_change
from doastream.service.messages.block import Block
from doastream.service.messages.hop import Hop
from doastream.service.pipeline.array import Array, Span
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings, StreamSettings

STEADY_CURE = "check its cable and that it shares the others' clock, keep the source still, and try again"
LEAST_HOP_SNAPSHOTS = 64


@dataclass(frozen=True, eq=False)
class Heard:
    name: str  # Of the recording or stream, for messages.
    settings: StreamSettings
    span: Span
    scatter: Complex  # Of the inputs, as the radio sent them.
    effective_count: float
    notes: tuple[str, ...] = ()  # What was left out.

    @property
    def uncalibrated(self) -> Array:
        return Array(self.settings.patched({"calibration": None}), self.span)

    def covariance(self, array: Array) -> Complex:
        """Return the lower triangle of the array's covariance, at a mean power of 1."""
        covariance = self.scatter / (self.scatter.diagonal().real.mean() or 1.0)
        return array.arrange(covariance.astype(np.complex64)).astype(np.complex128)

    def reference(self) -> Reference:
        try:
            reference = hear(self.covariance(self.uncalibrated), self.effective_count)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None
        if reference.jittering:
            raise ValueError(
                f"{self.name} is not steady: channel {self.uncalibrated.channels[reference.jittering[0]]} jitters, or "
                f"is far noisier than the others; {STEADY_CURE}"
            )
        return reference


def listen(
    name: str, blocks: Iterable[Block], settings: StreamSettings, subband: str | None, hop: int | None = None
) -> Heard:
    """Sum the hops that the stream's gate and DC removal leave, but none that clipped. Refuse an unsteady reference."""
    if subband and subband not in settings.subbands:
        raise ValueError(f"there is no sub-band {subband}; the settings have {', '.join(settings.subbands) or 'none'}")
    chosen = {subband: settings.subbands[subband]} if subband else {}
    reducing = settings.patched({"calibration": None, "window": None, "hop": hop, "subbands": chosen})
    span, kept, kept_holds_dc = None, Stretches(), False
    energy = clipped_energy = 0.0
    for each in _hops(blocks, reducing):
        if each.stream.partition(".")[2] != (subband or ""):
            continue
        if Span.of(each.header) != (span := span or Span.of(each.header)):
            raise ValueError(f"{name} is retuned part of the way through; a calibration holds for one tuning")
        energy += (own_energy := float(each.scatter.diagonal().real.sum(dtype=np.float64)))
        if Flag.CLIPPING in each.header.flags:
            clipped_energy += own_energy
            continue
        holds_dc = Flag.DC_OFFSET in each.header.flags
        if kept_holds_dc and not holds_dc and each.header.sample_rate_hz:  # The offset is removed from here on.
            kept = Stretches()
        kept.add(each.scatter, each.effective_count)
        kept_holds_dc = holds_dc
    # The hops that do not clip may then be the pauses between the reference's bursts, which hold something else.
    if clipped_energy > energy / 2:
        raise ValueError(f"{name} clips; lower the gain")
    if span is None or not kept.counts:
        raise ValueError(f"{name} is too short to leave a snapshot in the gate and sub-band")
    notes = (f"{name}: {clipped_energy / energy:.1%} of it clips, and is left out.",) if clipped_energy else ()
    heard = Heard(name, settings, span, sum(kept.scatters[1:], kept.scatters[0]), sum(kept.counts), notes)
    _check_steady(heard, kept)
    return heard


def hop_for(recording: Recording) -> int | None:
    """Return a hop that cuts a short recording into enough stretches to compare, or None if the usual one does."""
    hop = max(recording.snapshots // MOST_STRETCHES, LEAST_HOP_SNAPSHOTS)
    return hop if hop < StreamSettings().hop_snapshots(recording.sample_rate_hz) else None


def _check_steady(heard: Heard, stretches: Stretches) -> None:
    array, unit = heard.uncalibrated, heard.scatter.diagonal().real.mean() or 1.0
    scatters = [array.arrange((each / unit).astype(np.complex64)).astype(np.complex128) for each in stretches.scatters]
    if change := largest_change(scatters, stretches.counts):
        raise ValueError(
            f"{heard.name} is not steady: for part of it, channel {array.channels[change.element]} is about "
            f"{abs(change.turn_deg):.0f}° and {abs(change.gain_db):.1f} dB away from the rest; {STEADY_CURE}"
        )


def live_blocks(tapped: TappedStream, seconds: float) -> Iterator[Block]:
    """Yield a running service's blocks for this long after the first."""
    stop_at = math.inf

    def stopped() -> bool:
        return time.monotonic() > stop_at

    for block in tapped.blocks(stopped):
        stop_at = min(stop_at, time.monotonic() + seconds)
        yield block
        if stopped():
            return


def _hops(blocks: Iterable[Block], settings: StreamSettings) -> Iterator[Hop]:
    reducer = Reducer(PipelineSettings(defaults=settings))
    for block in blocks:
        yield from reducer.push(block)
    yield from reducer.finish()
