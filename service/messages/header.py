"""What blocks and hops have in common: three frames, a stream id, and a place in the stream."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from doastream.dsp.array import MAX_ELEMENTS, MIN_ELEMENTS
from doastream.service.messages.rejection import Reason, Rejected, first_problem

STREAM_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"
BAND_STREAM_PATTERN = r"^[A-Za-z0-9_-]{1,64}(\.[A-Za-z0-9_-]{1,64})?$"  # Sub-band b of stream s is s.b.
MAX_HEADER_BYTES = 4096
MAX_FRAME_BYTES = 256 * 2**20  # 17 ms of 64 elements at 30.72 MS/s.
MAX_MAGNITUDE = 1e13  # The squares of a long window must add up within single precision.
MIN_PEAK = 1e-15  # And those of noise 80 dB below the largest sample must not vanish in it.

Frame = Any  # bytes, zmq.Frame or any other buffer; Python 3.11 has no name for that.
Int64 = Annotated[int, Field(ge=0, lt=2**63)]
Hertz = Annotated[float, Field(ge=1e-3, le=1e15)]


class Header(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    v: Literal[1] = Field(description="The format's version.")
    elements: int = Field(ge=MIN_ELEMENTS, le=MAX_ELEMENTS, description="How many channels a snapshot holds.")
    sample_index: Int64 = Field(description="Of the first snapshot. A jump forward is loss; a jump back, a restart.")
    sample_rate_hz: Hertz | None = Field(None, description="Snapshots per second.")
    center_frequency_hz: float | None = Field(None, ge=0, le=1e15, description="The tuning; 0 counts as unknown.")
    spacing_m: float | None = Field(
        None, ge=-1e6, le=1e6, description="From each input's element to the next; negative if input 0 is on the left."
    )
    time_ns: Int64 | None = Field(None, description="The first snapshot's Unix time.")
    end: bool = Field(False, description="A burst or recording ends here, so the jump that follows is not loss.")

    # These two go straight to pydantic's core. They run for every block, and its wrappers would add half again.
    def encode(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self, exclude_defaults=True)

    @classmethod
    def decode(cls, text: bytes) -> Self:
        header: Self = cls.__pydantic_validator__.validate_json(text)
        return header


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
    except ValidationError as error:
        other_version = any(e["type"] == "literal_error" and e["loc"][-1] == "v" for e in error.errors())
        reason = Reason.VERSION if other_version else Reason.HEADER
        raise Rejected(reason, f"bad JSON header: {first_problem(error)}") from None
    return stream[:256].tobytes().decode("latin-1"), header, payload
