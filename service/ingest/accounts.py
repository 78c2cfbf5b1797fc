"""Ingest's accounts of what it accepted, refused and dropped, and of what died with the ingest before it."""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from doastream.dsp.flags import Flag
from doastream.service.messages.block import Block
from doastream.service.messages.hop import Hop
from doastream.service.messages.process_reports import Drops, IngestCounters, IngestStream, Rejection
from doastream.service.messages.rejection import Reason
from doastream.service.pipeline.settings import parent_stream

log = logging.getLogger(__name__)


@dataclass
class Refusal:
    reason: Reason
    detail: str
    stream: str | None
    at_s: float = field(default_factory=time.monotonic)

    def report(self) -> Rejection:
        return Rejection(reason=self.reason, detail=self.detail, stream=self.stream, age_s=time.monotonic() - self.at_s)


@dataclass
class _Stream:
    lost_in_restart: int  # Snapshots that the ingest before this one took and never passed on.
    accepted_s: float = 0.0
    ended: bool = False
    refusal: Refusal | None = None


@dataclass
class _Drops:
    hops: int = 0
    last_s: float = -math.inf


class Accounts:
    def __init__(self) -> None:
        self.rejected: Counter[Reason] = Counter()
        self.last_refusal: Refusal | None = None
        self._streams: dict[str, _Stream] = {}
        self._drops: defaultdict[str, _Drops] = defaultdict(_Drops)
        self._next_indices: dict[
            str, int
        ] = {}  # From the worker, for the streams and sub-bands that are yet to return.
        self._after_loss: set[str] = set()  # Those whose next hop is the first after a loss.

    def resume(self, next_indices: Mapping[str, int]) -> None:
        """Take the worker's word on where each stream had got to."""
        self._next_indices = dict(next_indices)

    def accept(self, message: Block | Hop) -> None:
        if not (stream := self._streams.get(message.stream)):
            stream = self._streams[message.stream] = _Stream(self._lost_before(message))
        stream.accepted_s, stream.ended, stream.refusal = time.monotonic(), message.header.end, None

    def flag_loss(self, hop: Hop) -> Hop:
        """Return the hop, flagged if it is the first after a loss that the reducer cannot know of."""
        if hop.stream not in self._after_loss:
            return hop
        self._after_loss.remove(hop.stream)
        return replace(hop, header=replace(hop.header, flags=tuple(sorted({*hop.header.flags, Flag.SAMPLES_LOST}))))

    def refuse(self, refusal: Refusal, count: int = 1) -> None:
        self.last_refusal = refusal
        self.rejected[refusal.reason] += count
        if refusal.stream in self._streams:
            self._streams[refusal.stream].refusal = refusal
        log.warning("Rejected a message (%s): %s", refusal.reason, refusal.detail)

    def drop(self, hop: Hop) -> None:
        drops = self._drops[hop.stream]
        drops.hops, drops.last_s = drops.hops + 1, time.monotonic()

    def forget(self, parent: str) -> None:
        books: list[dict[str, Any]] = [self._streams, self._drops, self._next_indices]
        for book in books:
            for name in [name for name in book if parent_stream(name) == parent]:
                del book[name]
        self._after_loss = {name for name in self._after_loss if parent_stream(name) != parent}

    def streams(self, counters: Mapping[str, IngestCounters], at_work: Container[str]) -> dict[str, IngestStream]:
        """A stream that is `at_work` has messages waiting, so it is not silent however long they take."""
        now_s, reports = time.monotonic(), {}
        for name, stream in self._streams.items():
            report = reports[name] = IngestStream(
                **dict(counters.get(name) or IngestCounters()),
                silent_s=0 if parent_stream(name) in at_work else now_s - stream.accepted_s,
                ended=stream.ended,
                rejection=stream.refusal.report() if stream.refusal else None,
            )
            report.snapshots_lost += stream.lost_in_restart
            report.gaps += stream.lost_in_restart > 0
        return reports

    def drops(self, recent_s: float) -> dict[str, Drops]:
        since_s = time.monotonic() - recent_s
        return {name: Drops(hops_dropped=own.hops, dropping=own.last_s > since_s) for name, own in self._drops.items()}

    def _lost_before(self, first: Block | Hop) -> int:
        index = first.header.sample_index
        lost = max(index - self._next_indices.get(first.stream, index), 0)
        if lost:
            log.warning("Stream %s lost %d snapshots when ingest restarted", first.stream, lost)
            makes_bands = isinstance(first, Block)
            self._after_loss |= {
                name for name in self._next_indices if first.stream == (parent_stream(name) if makes_bands else name)
            }
        return lost
