"""The ingest process: blocks in, hops out. Once it has had its settings, it never waits for the worker."""

import logging
import math
import re
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import zmq
from zmq.utils.monitor import recv_monitor_message

from doastream.service.addresses import Inner, reachable
from doastream.service.messages.control import Verb
from doastream.service.messages.header import BAND_STREAM_PATTERN, MAX_FRAME_BYTES
from doastream.service.messages.hop import Hop
from doastream.service.messages.inbound import decode_inbound
from doastream.service.messages.process_reports import IngestReport, IngestStream, Rejection
from doastream.service.messages.rejection import Reason, Rejected
from doastream.service.multipart import READABLE, WRITABLE, can, receive, send
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings, parent_stream
from doastream.service.pipeline.warm_up import warm_up_reducer
from doastream.service.processes.backlog import Backlog
from doastream.service.processes.lifeline import Lifeline
from doastream.service.processes.loop import Loop
from doastream.service.processes.sockets import QUEUED_HOPS, Sockets, claim
from doastream.service.processes.tap import Tap
from doastream.service.settings import ServiceSettings

log = logging.getLogger(__name__)

PEER_EVENTS = zmq.EVENT_ACCEPTED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
QUEUED_BLOCKS = 16  # For each sender. ZeroMQ counts messages, so this times the largest frame is the bound in bytes.


@dataclass
class _Refusal:
    reason: Reason
    detail: str
    stream: str | None
    at_s: float = field(default_factory=time.monotonic)

    def report(self) -> Rejection:
        return Rejection(reason=self.reason, detail=self.detail, stream=self.stream, age_s=time.monotonic() - self.at_s)


@dataclass
class _Stream:
    accepted_s: float = 0.0
    ended: bool = False
    refusal: _Refusal | None = None
    hops_dropped: int = 0
    dropped_s: float = -math.inf


class Ingest:
    def __init__(self, settings: ServiceSettings, sockets: Sockets, lifeline: Lifeline) -> None:
        link = settings.own_link
        self._settings, self._lifeline = settings, lifeline
        self._blocks = sockets.open(zmq.PULL, rcvhwm=QUEUED_BLOCKS, maxmsgsize=MAX_FRAME_BYTES)
        self._peers = self._blocks.get_monitor_socket(PEER_EVENTS)
        sockets.bind(self._blocks, settings.ingest, "--ingest")
        claim(link.folder, "ingest")
        self._tap = Tap(settings, sockets)
        # The probe tells each new worker to send its settings. IMMEDIATE leaves hops in the backlog while it is away.
        self._worker = sockets.open(zmq.DEALER, probe_router=1, immediate=1, sndhwm=QUEUED_HOPS, maxmsgsize=-1)
        sockets.connect(self._worker, link.endpoint(Inner.HOPS))
        control = sockets.bind(sockets.open(zmq.ROUTER), link.endpoint(Inner.INGEST_CONTROL), "--link")

        self._reducer = Reducer(PipelineSettings(), threads=settings.ingest_threads, max_streams=settings.max_streams)
        self._backlog = Backlog(self._count_drop, settings.max_delay_s)
        self._configured = False  # Until then blocks wait at their senders, so a file sent early loses nothing.
        self._streams: dict[str, _Stream] = {}
        self._rejected: Counter[Reason] = Counter()
        self._last_refusal: _Refusal | None = None
        self._peer_events: Counter[int] = Counter()
        self._loop = Loop(lifeline, control, {Verb.STATUS: lambda *_: self._report()}, warm_up_reducer)

    @property
    def _ready(self) -> bool:
        return self._loop.warm and self._configured

    def run(self) -> None:
        announcement = f"Taking blocks at {self._settings.ingest}"
        while not self._lifeline.stopping:
            if self._ready:
                self._lifeline.announce(announcement)
            events = self._loop.wait(
                [
                    (self._worker, READABLE | WRITABLE if self._backlog else READABLE),
                    (self._blocks, READABLE if self._ready else 0),
                    (self._tap.socket, READABLE),
                    (self._peers, READABLE),
                ]
            )
            if events.get(self._worker, 0) & READABLE:
                self._obey_worker()
            if self._tap.socket in events:
                self._tap.read_subscription()
            if self._peers in events:
                self._peer_events[recv_monitor_message(self._peers)["event"]] += 1
            if self._blocks in events:
                self._take(receive(self._blocks))
            self._send_backlog()
        self._reducer.close()

    def _take(self, frames: list[zmq.Frame]) -> None:
        try:
            message = decode_inbound(frames)
            hops = self._reducer.push(message)
            if not isinstance(message, Hop):
                self._tap.offer(frames)
            stream = self._streams.get(message.stream) or self._streams.setdefault(message.stream, _Stream())
            stream.accepted_s, stream.ended, stream.refusal = time.monotonic(), message.header.end, None
            self._forward(hops)
        except Rejected as error:
            self._refuse(frames, error.reason, error.detail)
        except Exception as error:  # One stream's fault must not stop the others.
            log.exception("Reducing a block failed")
            self._refuse(frames, Reason.INTERNAL, repr(error))

    def _forward(self, hops: Iterable[Hop]) -> None:
        for hop in hops:
            if self._backlog or not send(self._worker, hop.encode(), block=False):
                self._backlog.add(hop.stream, hop, hop.scatter.nbytes)
                self._send_backlog()
            self._lifeline.beat()  # A huge block of tiny hops is slow, not hung.

    def _send_backlog(self) -> None:
        while self._backlog and can(self._worker, WRITABLE):
            hop = self._backlog.take()
            if not send(self._worker, hop.encode(), block=False):  # The worker has just died.
                self._count_drop(hop)

    def _count_drop(self, hop: Hop) -> None:
        if stream := self._streams.get(hop.stream) or self._streams.get(parent_stream(hop.stream)):
            stream.hops_dropped += 1
            stream.dropped_s = time.monotonic()

    def _refuse(self, frames: list[zmq.Frame], reason: Reason, detail: str) -> None:
        name = str(frames[0].buffer[:256], "latin-1")
        self._last_refusal = _Refusal(reason, detail, name if re.fullmatch(BAND_STREAM_PATTERN, name) else None)
        self._rejected[reason] += 1
        if name in self._streams:
            self._streams[name].refusal = self._last_refusal
        log.warning("Rejected a message (%s): %s", reason, detail)

    def _obey_worker(self) -> None:
        verb, body = self._worker.recv_multipart()
        if verb.decode() == Verb.FORGET:
            self._forget(body.decode())
        else:
            self._reducer.configure(PipelineSettings.model_validate_json(body))
            self._configured = True

    def _forget(self, stream: str) -> None:
        self._backlog.discard(lambda name: parent_stream(name) == stream)
        for name in [name for name in self._streams if parent_stream(name) == stream]:
            del self._streams[name]
            self._reducer.forget(name)

    def _report(self) -> IngestReport:
        now_s, counters, peers = time.monotonic(), self._reducer.counters(), self._peer_events
        return IngestReport(
            **self._loop.vitals(),
            ready=self._ready,
            endpoint=self._settings.ingest,
            senders=peers[zmq.EVENT_ACCEPTED] - peers[zmq.EVENT_DISCONNECTED],
            disconnects=peers[zmq.EVENT_DISCONNECTED],
            # A peer that sees the mismatch first just hangs up, so ZeroMQ reports no failed handshake.
            failed_connections=peers[zmq.EVENT_ACCEPTED] - peers[zmq.EVENT_HANDSHAKE_SUCCEEDED],
            tap=reachable(self._tap.endpoint),
            recording=self._tap.recording,
            rejected=self._rejected,
            last_rejection=self._last_refusal.report() if self._last_refusal else None,
            streams={
                name: IngestStream(
                    **dict(counters[name]),
                    silent_s=now_s - stream.accepted_s,
                    ended=stream.ended,
                    rejection=stream.refusal.report() if stream.refusal else None,
                    hops_dropped=stream.hops_dropped,
                    dropping=now_s - stream.dropped_s < self._settings.stale_after_s,
                )
                for name, stream in self._streams.items()
            },
        )


def run(settings: ServiceSettings, lifeline: Lifeline) -> None:
    with Sockets(settings) as sockets:
        Ingest(settings, sockets, lifeline).run()
