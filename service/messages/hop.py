"""A hop: a stretch of snapshots reduced to Σ x xᴴ. Ingest sends hops to the worker, and a sender may send its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field

from doastream.dsp.array import Complex64
from doastream.dsp.flags import Flag
from doastream.service.messages.header import (
    BAND_STREAM_PATTERN,
    MAX_MAGNITUDE,
    Frame,
    Header,
    Hertz,
    Int64,
    check_stream_id,
    split_frames,
)
from doastream.service.messages.rejection import Reason, Rejected

MAX_HOP_SNAPSHOTS = 2**32
_MAX_SUM = MAX_MAGNITUDE**2 * 1e9
_ROUNDING_ALLOWANCE = 1.01


class HopHeader(Header):
    kind: Literal["hop"] = Field(description="Tells a hop from a block.")
    snapshots: int = Field(ge=0, le=MAX_HOP_SNAPSHOTS, description="How many sample indices the hop spans.")
    count: int | None = Field(
        None, ge=0, le=MAX_HOP_SNAPSHOTS, description="How many vectors were summed, if a gate or filter left fewer."
    )
    effective_count: float | None = Field(
        None, ge=1, le=MAX_HOP_SNAPSHOTS, description="How many of them are independent, if not all."
    )
    bandwidth_hz: Hertz | None = Field(None, description="The width of the band, if less than the sample rate.")
    offset_hz: float = Field(0.0, description="How far a sub-band's centre frequency lies above its stream's.")
    flags: tuple[Flag, ...] = Field((), description="What only the samples can tell, such as `clipping`.")
    run: Int64 = Field(0, description="Set by ingest: raised by a gap, an end, a restart or a retune.")
    seq: Int64 = Field(0, description="Set by ingest: counts the stream's hops.")
    settings_number: Int64 = Field(0, description="Set by ingest: the settings that it used.")


@dataclass(frozen=True, eq=False, slots=True)
class Hop:
    stream: str
    header: HopHeader
    scatter: Complex64  # (elements, elements), uncalibrated: [m, n] = Σ x_m conj(x_n). Only m >= n is read.

    @property
    def snapshots(self) -> int:
        return self.header.snapshots

    @property
    def count(self) -> int:
        return self.header.snapshots if self.header.count is None else min(self.header.count, self.header.snapshots)

    @property
    def effective_count(self) -> float:
        return min(self.header.effective_count or self.count, self.count)

    @classmethod
    def decode(cls, frames: Sequence[Frame]) -> Self:
        return cls.from_payload(*split_frames(frames, HopHeader.decode))

    @classmethod
    def from_payload(cls, stream: str, header: HopHeader, payload: memoryview) -> Self:
        check_stream_id(stream, BAND_STREAM_PATTERN)
        size = header.elements
        if payload.nbytes != 8 * size**2:
            raise Rejected(
                Reason.SIZE, f"expected {size} × {size} of cf32_le, {8 * size**2} bytes, got {payload.nbytes} bytes"
            )
        # The copy is aligned and writable whatever the frame was, so compiled code meets one type of array.
        return cls(stream, header, np.ndarray((size, size), "<c8", payload).copy())

    def encode(self) -> list[Frame]:
        return [self.stream.encode(), self.header.encode(), self.scatter]

    def check_scatter(self) -> None:
        """Raise Rejected if the matrix is plainly no sum of outer products."""
        if not np.abs(self.scatter.view(np.float32)).max() <= _MAX_SUM:
            raise Rejected(Reason.NON_FINITE, f"expected finite sums of at most {_MAX_SUM:g}")
        power = self.scatter.diagonal().real.astype(np.float64)
        cross = np.abs(np.tril(self.scatter))
        if power.min() < 0 or (cross > _ROUNDING_ALLOWANCE * np.sqrt(np.outer(power, power))).any():
            raise Rejected(Reason.NOT_A_COVARIANCE, "expected Σ x xᴴ, whose powers bound its other entries")
        if not np.tril(cross, -1).any() and np.triu(self.scatter, 1).any():
            raise Rejected(Reason.NOT_A_COVARIANCE, "expected Σ x xᴴ in the lower triangle, got only the upper one")
