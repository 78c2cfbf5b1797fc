"""A block of IQ snapshots, as a radio sends it."""

from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from doastream.service.messages.header import MAX_FRAME_BYTES, Frame, Header, Layout, check_stream_id, version_for
from doastream.service.messages.rejection import Reason, Rejected

_SAMPLE: dict[str, np.dtype[Any]] = {"cf32_le": np.dtype("<c8"), "ci16_le": np.dtype(("<i2", 2))}


class BlockHeader(Header, frozen=True, kw_only=True):
    dtype: str  # SigMF's name for the samples' type.
    full_scale: Annotated[float, msgspec.Meta(gt=0, le=1e38)] | None = None  # The I or Q at which the converter clips.
    clipped: bool = False  # The radio says that a converter overloaded during this block.


class Block(msgspec.Struct, frozen=True, eq=False):
    stream: str
    header: BlockHeader
    samples: NDArray[Any]  # In wire order: complex64 (snapshots, elements), or int16 (snapshots, elements, 2).

    @property
    def snapshots(self) -> int:
        return len(self.samples)

    @classmethod
    def from_snapshots(
        cls,
        stream: str,
        snapshots: NDArray[Any],
        sample_index: int,
        *,
        sample_rate_hz: float | None = None,
        center_frequency_hz: float | None = None,
        spacing_m: float | None = None,
        layout: Layout | None = None,
        time_ns: int | None = None,
        end: bool = False,
        full_scale: float | None = None,
        clipped: bool = False,
    ) -> Self:
        """Wrap complex snapshots of shape (elements, count), or int16 ones of shape (elements, count, 2).

        The transposed view of interleaved complex64 or int16 samples is not copied.
        """
        integers = snapshots.shape[2:] == (2,) and snapshots.dtype.type is np.int16
        if not integers and not (snapshots.ndim == 2 and np.iscomplexobj(snapshots)):
            raise ValueError(
                "snapshots must be complex with shape (elements, count), or int16 with shape (elements, count, 2); "
                f"got {snapshots.dtype} with shape {snapshots.shape}"
            )
        fields = {
            "v": version_for(layout),
            "elements": len(snapshots),
            "dtype": "ci16_le" if integers else "cf32_le",
            "sample_index": sample_index,
            "sample_rate_hz": sample_rate_hz,
            "center_frequency_hz": center_frequency_hz,
            "spacing_m": spacing_m,
            "layout": layout,
            "time_ns": time_ns,
            "end": end,
            "full_scale": full_scale,
            "clipped": clipped,
        }
        try:
            header = BlockHeader.of(fields)
        except msgspec.ValidationError as error:
            raise ValueError(f"cannot make a block of shape {snapshots.shape}: {error}") from None
        samples = np.ascontiguousarray(snapshots.swapaxes(0, 1), _SAMPLE[header.dtype].base)
        return cls(check_stream_id(stream), header, _aligned(samples))

    @classmethod
    def from_payload(cls, stream: str, header: BlockHeader, payload: memoryview) -> Self:
        check_stream_id(stream)
        if (sample := _SAMPLE.get(header.dtype)) is None:
            raise Rejected(Reason.HEADER, f"expected a dtype of {' or '.join(_SAMPLE)}, got {header.dtype!a:.40}")
        snapshot_bytes = header.elements * sample.itemsize
        if payload.nbytes % snapshot_bytes:
            raise Rejected(
                Reason.SIZE,
                f"expected whole snapshots of {snapshot_bytes} bytes ({header.elements} elements of {header.dtype}), "
                f"got {payload.nbytes} bytes",
            )
        samples = np.ndarray((payload.nbytes // snapshot_bytes, header.elements), sample, payload)
        return cls(stream, header, _aligned(samples))

    def encode(self) -> list[Frame]:
        if self.samples.nbytes > MAX_FRAME_BYTES:
            raise ValueError(f"a block holds at most {MAX_FRAME_BYTES} bytes, got {self.samples.nbytes}; split it")
        return [self.stream.encode(), self.header.encode(), self.samples]


def _aligned(samples: NDArray[Any]) -> NDArray[Any]:
    """ZeroMQ packs small messages into one buffer, and files hold samples, at any offset."""
    return samples if samples.flags.aligned else samples.copy()
