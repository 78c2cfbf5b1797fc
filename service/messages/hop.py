"""A hop: a stretch of snapshots reduced to Σ x xᴴ. Ingest sends hops to the worker, and a sender may send its own."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta, Struct

from doastream.dsp.array import Complex64
from doastream.dsp.flags import Flag
from doastream.dsp.real_samples import check_covariance_not_real
from doastream.service.messages.block import Block, BlockHeader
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
from doastream.service.messages.rejection import Reason, Rejected, rejected_as

MAX_HOP_SNAPSHOTS = 2**32
_MAX_SUM = MAX_MAGNITUDE**2 * 1e9
_ROUNDING_ALLOWANCE = 1.01

Count = Annotated[int, Meta(ge=0, le=MAX_HOP_SNAPSHOTS)]
_HOP_KIND = re.compile(rb'"kind"\s*:\s*"hop"')  # A search spares each block a second parse.


class HopHeader(Header, frozen=True, kw_only=True):
    kind: Literal["hop"]
    snapshots: Count  # The sample indices that the hop spans.
    count: Count | None = None  # The vectors that were summed, if a gate or filter left fewer.
    effective_count: Annotated[float, Meta(ge=1, le=MAX_HOP_SNAPSHOTS)] | None = None  # The independent ones.
    bandwidth_hz: Hertz | None = None  # If less than the sample rate.
    offset_hz: Annotated[float, Meta(ge=-1e15, le=1e15)] = 0.0  # Of a sub-band's centre, above its stream's.
    spacing_frequency_hz: Hertz | None = None  # At which a spacing in wavelengths is meant. It outlasts a retune.
    flags: tuple[Flag, ...] = ()  # What only the samples can tell, such as clipping.
    # Ingest sets these three.
    run: Int64 = 0  # Raised by a gap, an end, a restart or a retune.
    seq: Int64 = 0
    settings_number: Int64 = 0


class Hop(Struct, frozen=True, eq=False):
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
        with rejected_as(Reason.REAL_SAMPLES, self.stream):
            check_covariance_not_real(self.scatter)


def decode_inbound(frames: Sequence[Frame]) -> Block | Hop:
    """Return the message in these frames, or raise Rejected. A block's samples stay in their frame."""
    stream, header, payload = split_frames(frames, _decode_header)
    if isinstance(header, HopHeader):
        return Hop.from_payload(stream, header, payload)
    return Block.from_payload(stream, header, payload)


def _decode_header(text: bytes) -> BlockHeader | HopHeader:
    return (HopHeader if _HOP_KIND.search(text) else BlockHeader).decode(text)
