"""What blocks and hops have in common: three frames, a stream id, and a place in the stream.

Headers and estimates go with every block, so they are msgspec's structs. The other messages are pydantic's models,
which would add a seventh to the service's delay.
"""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

from doastream.dsp.array import MAX_ELEMENTS, MIN_ELEMENTS
from doastream.service.messages.rejection import Reason, Rejected

STREAM_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"
BAND_STREAM_PATTERN = r"^[A-Za-z0-9_-]{1,64}(\.[A-Za-z0-9_-]{1,64})?$"  # Sub-band b of stream s is s.b.
MAX_HEADER_BYTES = 128 * 2**10  # Enough for the positions of the largest array, at full precision.
MAX_FRAME_BYTES = 256 * 2**20  # 17 ms of 64 elements at 30.72 MS/s.
MAX_MAGNITUDE = 1e13  # The squares of a long window must add up within single precision.
MIN_PEAK = 1e-15  # And those of noise 80 dB below the largest sample must not vanish in it.
LEAST_HZ, MOST_HZ = 1e-3, 1e15

Frame = Any  # bytes, zmq.Frame or any other buffer; Python 3.11 has no name for that.
Int64 = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Hertz = Annotated[float, Meta(ge=LEAST_HZ, le=MOST_HZ)]
Coordinate = Annotated[float, Meta(ge=-1e9, le=1e9)]
Positions = Annotated[
    tuple[tuple[Coordinate, Coordinate, Coordinate], ...], Meta(min_length=MIN_ELEMENTS, max_length=MAX_ELEMENTS)
]
to_json = msgspec.json.Encoder(enc_hook=np.generic.item).encode


class Layout(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What a sender knows of its array. The fields mean what the stream settings of the same names do."""

    positions_m: Positions | None = None  # One for each input.
    positions_wavelengths: Positions | None = None
    polarisations: tuple[Literal[0, 1], ...] | None = None
    heading_deg: Annotated[float, Meta(ge=-360, le=360)] | None = None
    tilt_deg: Annotated[float, Meta(ge=-90, le=90)] | None = None
    calibrated: bool = False  # The radio aligns its own channels.

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """Check the fields, which may be NumPy's arrays and scalars."""
        plain = {name: np.asarray(value).tolist() for name, value in fields.items() if value is not None}
        if unknown := plain.keys() - set(cls.__struct_fields__):
            raise TypeError(f"a layout has no field {min(unknown)}")
        try:
            return msgspec.convert(plain, cls, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f"cannot state the array's layout: {error}") from None

    @property
    def has_positions(self) -> bool:
        return bool(self.positions_m or self.positions_wavelengths)


def version_for(layout: Layout | None) -> Literal[1, 2]:
    """A reader of version 1 would pass over a layout and take the array for a line, so it must refuse the header."""
    return 1 if layout is None else 2


class Header(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """`decode` and `of` check the fields, and the constructor does not."""

    v: Literal[1, 2]
    elements: Annotated[int, Meta(ge=MIN_ELEMENTS, le=MAX_ELEMENTS)]
    sample_index: Int64  # Of the first snapshot. A jump forward is loss; a jump back, a restart.
    sample_rate_hz: Hertz | None = None
    center_frequency_hz: Annotated[float, Meta(ge=0, le=MOST_HZ)] | None = None  # 0 counts as unknown.
    spacing_m: Annotated[float, Meta(ge=-1e6, le=1e6)] | None = None  # Negative if input 0 is on the left.
    layout: Layout | None = None
    time_ns: Int64 | None = None  # The first snapshot's Unix time.
    end: bool = False  # A burst or recording ends here, so the jump that follows is not loss.

    def encode(self) -> bytes:
        return to_json(self)

    @classmethod
    def decode(cls, text: bytes) -> Self:
        try:
            header: Self = decoder_for(cls).decode(text)
        except msgspec.ValidationError:
            return cls.of(decoder_for(dict).decode(text))
        return header

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """Take NumPy's scalars too, and the 1.0 or 1.8e18 of a language that has only doubles."""
        if fields.get("v", 1) not in (1, 2):
            raise Rejected(Reason.VERSION, f"expected a header whose v is 1 or 2, got {fields['v']!a:.20}")
        return msgspec.convert({name: _plain(value) for name, value in fields.items()}, cls, strict=False)


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    return int(value) if isinstance(value, float) and value.is_integer() else value


HeaderT = TypeVar("HeaderT", bound=Header)


@functools.lru_cache(maxsize=1024)
def check_stream_id(stream: str, pattern: str = STREAM_PATTERN) -> str:
    if not re.fullmatch(pattern, stream):
        raise Rejected(Reason.STREAM_ID, f"a stream id is 1 to 64 of A-Z a-z 0-9 _ -, got {stream[:80]!a}")
    return stream


def split_frames(frames: Sequence[Frame], parse: Callable[[bytes], HeaderT]) -> tuple[str, HeaderT, memoryview]:
    """Return a message's stream id, still unchecked, its header and its payload. The payload is not copied."""
    if len(frames) != 3:
        raise Rejected(
            Reason.FRAMES,
            f"expected 3 frames (stream id, JSON header, samples), got {len(frames)}; "
            "a GNU Radio ZMQ sink needs `doastream bridge gnuradio`",
        )
    stream, text, payload = memoryview(frames[0]), memoryview(frames[1]), memoryview(frames[2])
    if text.nbytes > MAX_HEADER_BYTES:
        raise Rejected(Reason.TOO_LARGE, f"a header holds at most {MAX_HEADER_BYTES} bytes, got {text.nbytes}")
    if payload.nbytes > MAX_FRAME_BYTES:
        raise Rejected(Reason.TOO_LARGE, f"a payload holds at most {MAX_FRAME_BYTES} bytes, got {payload.nbytes}")
    try:
        header = parse(text.tobytes())
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Rejected(Reason.HEADER, f"bad JSON header ({error}): {text.tobytes()!r:.300}") from None
    return stream[:256].tobytes().decode("latin-1"), header, payload


@functools.cache
def decoder_for(schema: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(schema, strict=False)
