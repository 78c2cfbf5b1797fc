"""What arrives at ingest: a block or a hop."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Discriminator, Tag, TypeAdapter

from doastream.service.messages.block import Block, BlockHeader
from doastream.service.messages.header import Frame, split_frames
from doastream.service.messages.hop import Hop, HopHeader


def _kind(fields: object) -> str:
    return "hop" if isinstance(fields, dict) and fields.get("kind") == "hop" else "block"


_HEADER: TypeAdapter[BlockHeader | HopHeader] = TypeAdapter(
    Annotated[Annotated[BlockHeader, Tag("block")] | Annotated[HopHeader, Tag("hop")], Discriminator(_kind)]
)


def decode_inbound(frames: Sequence[Frame]) -> Block | Hop:
    """Return the message in these frames, or raise Rejected. A block's samples stay in their frame."""
    stream, header, payload = split_frames(frames, _HEADER.validate_json)
    if isinstance(header, HopHeader):
        return Hop.from_payload(stream, header, payload)
    return Block.from_payload(stream, header, payload)
