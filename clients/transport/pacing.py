"""Release blocks when a radio would have finished capturing them."""

import logging
import time
from collections.abc import Iterable, Iterator

from doastream.clients.files.recording import BLOCK_BYTES
from doastream.service.messages.block import Block
from doastream.service.pipeline.settings import DEFAULT_HOP_S, NOMINAL_RATE_HZ

LONGEST_GAP_S = 2.0  # Nobody wants to sit through the night between two captures.
MOST_LAG_S = 1.0

log = logging.getLogger(__name__)


def block_snapshots(elements: int, sample_rate_hz: float | None, speed: float) -> int:
    """Return the size of block that leaves every 10 ms at this speed, or less if that would overflow a cache."""
    most = BLOCK_BYTES // (8 * elements)
    return max(1, round(min(speed * DEFAULT_HOP_S * (sample_rate_hz or NOMINAL_RATE_HZ) or most, most)))


def paced(blocks: Iterable[Block], speed: float) -> Iterator[Block]:
    """Yield the blocks at `speed` times the radio's pace, or as fast as they are taken if it is 0."""
    if not speed:
        yield from blocks
        return
    due, next_index, warned = time.monotonic(), None, False
    for block in blocks:
        index, rate_hz = block.header.sample_index, block.header.sample_rate_hz or NOMINAL_RATE_HZ
        gap_s = 0.0 if next_index is None else min(max(index - next_index, 0) / rate_hz, LONGEST_GAP_S)
        next_index = index + block.snapshots
        due += (gap_s + block.snapshots / rate_hz) / speed
        early_s = due - time.monotonic()
        if early_s > 0:
            time.sleep(early_s)
        elif early_s < -MOST_LAG_S:
            due -= early_s  # Making up for a long stall would flood the service.
            if not warned:
                log.warning("Falling behind the radio's pace. Every block is still sent, only later.")
            warned = True
        yield block
