"""What arrives at ingest: a block or a hop."""

import re
from collections.abc import Sequence

from doastream.service.messages.block import Block, BlockHeader
from doastream.service.messages.header import Frame, split_frames
from doastream.service.messages.hop import Hop, HopHeader

_HOP_KIND = re.compile(rb'"kind"\s*:\s*"hop"')  # A search spares each block a second parse.


def decode_inbound(frames: Sequence[Frame]) -> Block | Hop:
    """Return the message in these frames, or raise Rejected. A block's samples stay in their frame."""
    stream, header, payload = split_frames(frames, _decode_header)
    if isinstance(header, HopHeader):
        return Hop.from_payload(stream, header, payload)
    return Block.from_payload(stream, header, payload)


def _decode_header(text: bytes) -> BlockHeader | HopHeader:
    return (HopHeader if _HOP_KIND.search(text) else BlockHeader).decode(text)
