"""Reduces what the array heard of one reference, from a recording or a running service, to one covariance."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from doastream.clients.tap import TappedStream
from doastream.dsp.array import Complex
from doastream.dsp.calibration import Reference, hear
from doastream.dsp.flags import Flag
from doastream.service.messages.block import Block
from doastream.service.messages.hop import Hop
from doastream.service.pipeline.array import Array, Span
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings, StreamSettings


@dataclass(frozen=True, eq=False)
class Heard:
    name: str  # Of the recording or stream, for messages.
    settings: StreamSettings
    span: Span
    scatter: Complex  # Of the inputs, as the radio sent them.
    effective_count: float

    @property
    def uncalibrated(self) -> Array:
        return Array(self.settings.patched({"calibration": None}), self.span)

    def covariance(self, array: Array) -> Complex:
        """Return the lower triangle of the array's covariance, at a mean power of 1."""
        covariance = self.scatter / (self.scatter.diagonal().real.mean() or 1.0)
        return array.arrange(covariance.astype(np.complex64)).astype(np.complex128)

    def reference(self) -> Reference:
        try:
            return hear(self.covariance(self.uncalibrated), self.effective_count)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None


def listen(name: str, blocks: Iterable[Block], settings: StreamSettings, subband: str | None) -> Heard:
    """Sum the hops that the stream's gate and DC removal leave, but none that clipped."""
    if subband and subband not in settings.subbands:
        raise ValueError(f"there is no sub-band {subband}; the settings have {', '.join(settings.subbands) or 'none'}")
    chosen = {subband: settings.subbands[subband]} if subband else {}
    reducing = settings.patched({"calibration": None, "window": None, "hop": None, "subbands": chosen})
    span, clipped = None, False
    sums: dict[bool, tuple[Complex, float]] = {}  # By whether a DC offset may be left in.
    for hop in _hops(blocks, reducing):
        if hop.stream.partition(".")[2] != (subband or ""):
            continue
        if Span.of(hop.header) != (span := span or Span.of(hop.header)):
            raise ValueError(f"{name} is retuned part of the way through; a calibration holds for one tuning")
        if Flag.CLIPPING in hop.header.flags:
            clipped = True
            continue
        holds_dc = Flag.DC_OFFSET in hop.header.flags
        scatter, count = sums.get(holds_dc, (np.zeros((), np.complex128), 0.0))
        sums[holds_dc] = (scatter + hop.scatter, count + hop.effective_count)
    if span is None or not sums:
        cause = "clips; lower the gain" if clipped else "is too short to leave a snapshot in the gate and sub-band"
        raise ValueError(f"{name} {cause}")
    return Heard(name, settings, span, *sums[min(sums)])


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
