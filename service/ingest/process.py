"""The ingest process: blocks in, hops out. Once it has had its settings, it never waits for the worker."""

import json
import logging
import re
import time
from collections.abc import Iterator
from functools import partial

import zmq

from doastream.service.addresses import Inner, reachable
from doastream.service.ingest.accounts import Accounts, Refusal
from doastream.service.ingest.inbox import SLICE_S, Frames, Inbox
from doastream.service.ingest.raw_feed import Tap
from doastream.service.messages.block import Block
from doastream.service.messages.control import Verb
from doastream.service.messages.header import BAND_STREAM_PATTERN, MAX_FRAME_BYTES
from doastream.service.messages.hop import Hop, decode_inbound
from doastream.service.messages.process_reports import IngestReport
from doastream.service.messages.rejection import Reason, Rejected
from doastream.service.multipart import READABLE, WRITABLE, can, receive, send
from doastream.service.pipeline.reducer import Reducer, warm_up_reducer
from doastream.service.pipeline.settings import PipelineSettings, parent_stream
from doastream.service.runtime.backlog import Backlog, Turns
from doastream.service.runtime.lifeline import Lifeline
from doastream.service.runtime.loop import Loop
from doastream.service.runtime.sockets import QUEUED_HOPS, Sockets, claim
from doastream.service.settings import ServiceSettings

log = logging.getLogger(__name__)

QUEUED_BLOCKS = 16  # For each sender. ZeroMQ counts messages, so this times the largest frame is the bound in bytes.


class Ingest:
    def __init__(self, settings: ServiceSettings, sockets: Sockets, lifeline: Lifeline) -> None:
        link = settings.own_link
        self._settings, self._sockets, self._lifeline = settings, sockets, lifeline
        self._announcement = f"Taking blocks at {settings.ingest}"
        self._blocks = sockets.open(zmq.PULL, rcvhwm=QUEUED_BLOCKS, maxmsgsize=MAX_FRAME_BYTES)
        self._peers = sockets.watch(self._blocks)
        sockets.bind(self._blocks, settings.ingest, "--ingest")
        claim(link.folder, "ingest")
        self._tap = Tap(settings, sockets)
        # The probe tells each new worker to send its settings. IMMEDIATE leaves hops in the backlog while it is away.
        self._worker = sockets.open(zmq.DEALER, probe_router=1, immediate=1, sndhwm=QUEUED_HOPS, maxmsgsize=-1)
        sockets.connect(self._worker, link.endpoint(Inner.HOPS))
        control = sockets.bind(sockets.open(zmq.ROUTER), link.endpoint(Inner.INGEST_CONTROL), "--link")

        self._reducer = Reducer(
            PipelineSettings(), threads=settings.ingest_threads, max_streams=settings.max_streams, shared=True
        )
        self._accounts, self._turns = Accounts(), Turns()
        self._backlog = Backlog(self._accounts.drop, settings.max_delay_s)
        self._configured = False  # Until then blocks wait at their senders, so a file sent early loses nothing.
        # A stream's sub-bands share its inbox and its turns.
        self._inboxes: dict[str, Inbox] = {}  # Of the streams that have had a message accepted.
        self._pending: dict[str, Inbox] = {}  # Of those that have work to be done.
        self._cut_offs_counted = 0
        self._loop = Loop(lifeline, control, {Verb.STATUS: lambda *_: self._report()}, warm_up_reducer)
        self._relay = self._loop.relay

    @property
    def _ready(self) -> bool:
        return self._loop.warm and self._configured

    def run(self) -> None:
        self._loop.run(self._turn)
        self._reducer.close()

    def _turn(self) -> None:
        if self._ready:
            self._lifeline.announce(self._announcement)
        held_up = self._held_up()
        events = self._loop.wait(
            [
                (self._worker, READABLE | WRITABLE if self._backlog else READABLE),
                (self._blocks, READABLE if self._ready and not held_up else 0),
                (self._tap.socket, READABLE),
            ],
            busy=bool(self._pending and self._due()),
            held_up=held_up,
        )
        if events.get(self._worker, 0) & READABLE:
            self._obey_worker()
        if self._tap.socket in events:
            self._tap.read_subscription()
        self._send_backlog()
        self._count_cut_offs()
        if self._blocks in events:
            self._read()
        if due := self._due():
            self._work_on(self._turns.choose(due))

    def _due(self) -> list[str]:
        return [parent for parent in self._pending if parent not in self._relay.busy]

    def _held_up(self) -> bool:
        """Tell whether to stop reading. ZeroMQ can make all senders wait, but not just one."""
        return len(self._pending) > self._settings.max_streams or any(
            inbox.full and not self._must_shed(inbox) for inbox in self._pending.values()
        )

    def _must_shed(self, inbox: Inbox) -> bool:
        return any(map(inbox.would_starve, self._inboxes.values()))

    def _read(self) -> None:
        """Read one message or, while others wait to be reduced, enough for cheap streams to keep up."""
        deadline_s = time.monotonic() + SLICE_S if self._pending else 0
        self._take(receive(self._blocks))
        while time.monotonic() < deadline_s and can(self._blocks, READABLE) and not self._held_up():
            self._take(receive(self._blocks))

    def _take(self, frames: Frames) -> None:
        try:
            message = decode_inbound(frames)
        except Exception as error:
            self._refuse(frames, error)
            return
        parent = parent_stream(message.stream)
        inbox = self._pending[parent] = self._pending.get(parent) or self._inboxes.get(parent) or Inbox()
        if inbox.full and self._must_shed(inbox):
            detail = (
                f"stream {parent} sends faster than its blocks can be reduced, and waiting for them would starve "
                "another stream; send it more slowly or in smaller blocks, or give it a pair of its own"
            )
            self._refuse(frames, Rejected(Reason.OVERLOAD, detail))
        else:
            inbox.put(message, frames)

    def _work_on(self, parent: str) -> None:
        inbox, started_s = self._pending[parent], time.monotonic()
        inbox.start_turn()
        if not (frames := inbox.current):
            message, frames = inbox.pop()
            try:
                inbox.begin(frames, self._accept(message, frames))
            except Exception as error:
                self._end_slice(parent, frames, started_s, error)
                return
            self._inboxes[parent] = inbox
        self._relay.run(parent, inbox.reduce_a_slice, partial(self._end_slice, parent, frames, started_s))

    def _accept(self, message: Block | Hop, frames: Frames) -> Iterator[Hop]:
        hops = self._reducer.push(message)
        if not isinstance(message, Hop):
            self._tap.offer(frames)
        self._accounts.accept(message)
        return hops

    def _end_slice(self, parent: str, frames: Frames, started_s: float, hops: list[Hop] | Exception) -> None:
        if isinstance(hops, Exception):
            self._refuse(frames, hops)
        else:
            self._forward(hops)
        self._turns.charge(parent, time.monotonic() - started_s)
        inbox = self._pending[parent]
        inbox.end_turn()
        if inbox.idle:
            del self._pending[parent]
            if parent not in self._inboxes:
                self._turns.forget(parent)

    def _forward(self, hops: list[Hop]) -> None:
        for hop in map(self._accounts.flag_loss, hops):
            if self._backlog or not send(self._worker, hop.encode(), block=False):
                self._backlog.add(hop.stream, hop, hop.scatter.nbytes)
                self._send_backlog()

    def _send_backlog(self) -> None:
        while self._backlog and can(self._worker, WRITABLE):
            hop = self._backlog.take()
            if not send(self._worker, hop.encode(), block=False):  # The worker has just died.
                self._accounts.drop(hop)

    def _refuse(self, frames: Frames, error: Exception) -> None:
        if not isinstance(error, Rejected):  # One stream's fault must not stop the others.
            log.error("Reducing a block failed", exc_info=error)
            error = Rejected(Reason.INTERNAL, repr(error))
        name = str(frames[0].buffer[:256], "latin-1")
        stream = name if re.fullmatch(BAND_STREAM_PATTERN, name) else None
        self._accounts.refuse(Refusal(error.reason, error.detail, stream))

    def _count_cut_offs(self) -> None:
        """ZeroMQ drops a sender as soon as it announces too large a frame, so no message comes to be rejected."""
        if count := self._peers.cut_off - self._cut_offs_counted:
            self._cut_offs_counted += count
            detail = f"A frame over {MAX_FRAME_BYTES >> 20} MiB cut its sender off; split the block"
            self._accounts.refuse(Refusal(Reason.TOO_LARGE, detail, None, self._peers.cut_off_s), count)

    def _obey_worker(self) -> None:
        verb, body = (frame.decode() for frame in self._worker.recv_multipart())
        if verb == Verb.FORGET:
            self._relay.when_free(body, partial(self._forget, body))
        elif verb == Verb.RESUME:
            self._accounts.resume(json.loads(body))
        else:
            self._reducer.configure(PipelineSettings.model_validate_json(body))
            self._configured = True

    def _forget(self, stream: str) -> None:
        """Messages that are still waiting start the stream anew."""
        self._backlog.discard(lambda name: parent_stream(name) == stream)
        for keeper in (self._reducer, self._accounts, self._turns):
            keeper.forget(stream)
        if inbox := self._inboxes.pop(stream, None):
            inbox.current = None
            if inbox.idle:
                self._pending.pop(stream, None)

    def _report(self) -> IngestReport:
        accounts, peers = self._accounts, self._peers
        return IngestReport(
            **self._loop.vitals(),
            ready=self._ready,
            endpoint=self._settings.ingest,
            key_problems=self._sockets.key_problems(),
            senders=peers.accepted - peers.disconnected,
            disconnects=peers.disconnected,
            # A peer that sees the mismatch first just hangs up, so ZeroMQ reports no failed handshake.
            failed_connections=peers.accepted - peers.admitted,
            tap=reachable(self._tap.endpoint),
            recording=self._tap.recording,
            rejected=accounts.rejected,
            last_rejection=accounts.last_refusal.report() if accounts.last_refusal else None,
            streams=accounts.streams(self._reducer.counters(), at_work=self._pending),
            drops=accounts.drops(self._settings.stale_after_s),
        )


def run(settings: ServiceSettings, lifeline: Lifeline) -> None:
    with Sockets(settings) as sockets:
        Ingest(settings, sockets, lifeline).run()
