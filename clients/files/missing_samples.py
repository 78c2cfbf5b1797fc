"""Samples that a recorder marked as missing with NaN. The service would turn away every block that holds one."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from doastream.service.messages.block import Block
from doastream.service.messages.header import MAX_MAGNITUDE

log = logging.getLogger(__name__)


def with_gaps_for_nan(blocks: Iterable[Block], name: str) -> Iterator[Block]:
    """Leave out the snapshots that hold NaN, so that they count as lost."""
    missing = held = 0
    for block in blocks:
        held += block.snapshots
        if block.header.dtype != "cf32_le" or block.samples.view(np.float32).max() <= MAX_MAGNITUDE:
            yield block
            continue
        parts = block.samples.view(np.float32)
        if (abs(parts) > MAX_MAGNITUDE).any():
            raise ValueError(f"it holds values beyond {MAX_MAGNITUDE:g}; check --dtype, or scale the samples down")
        whole = ~np.isnan(parts.max(axis=1))
        missing += block.snapshots - int(whole.sum())
        edges = np.flatnonzero(np.diff(whole, prepend=False, append=False)).reshape(-1, 2).tolist()
        for start, stop in edges:
            yield _part(block, start, stop)
        if block.header.end and not whole[-1]:
            yield _part(block, block.snapshots, block.snapshots)
    if missing == held:
        raise ValueError("every snapshot holds NaN; check --dtype, or leave out the channel that is missing")
    if missing:
        log.warning("%s: snapshots that hold NaN, and count as lost: %d", name, missing)


def _part(block: Block, start: int, stop: int) -> Block:
    header = block.header
    time_ns = None if start else header.time_ns
    if header.time_ns is not None and header.sample_rate_hz:
        time_ns = header.time_ns + round(start * 1e9 / header.sample_rate_hz)
    end = header.end and stop == block.snapshots
    header = replace(header, sample_index=header.sample_index + start, time_ns=time_ns, end=end)
    return Block(block.stream, header, block.samples[start:stop])
