"""The worker process: hops in, estimates out. It owns the streams' settings and the saved state."""

import json
import logging
import math
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import zmq

from doastream.dsp.flags import Flag
from doastream.service.addresses import Inner
from doastream.service.messages.control import Verb
from doastream.service.messages.estimate import EstimateMessage
from doastream.service.messages.hop import Hop, HopHeader
from doastream.service.messages.process_reports import WorkerCounters, WorkerReport, WorkerStream
from doastream.service.messages.status import with_age
from doastream.service.multipart import READABLE, can, receive, send
from doastream.service.pipeline.follower import Follower, warm_up_follower
from doastream.service.pipeline.settings import NumberedSettings, PipelineSettings, parent_stream
from doastream.service.runtime.backlog import Backlog, Turns
from doastream.service.runtime.lifeline import Lifeline
from doastream.service.runtime.loop import Handler, Loop
from doastream.service.runtime.sockets import QUEUED_HOPS, Sockets, claim
from doastream.service.settings import ServiceSettings
from doastream.service.worker.state_folder import StateFolder

log = logging.getLogger(__name__)

SAVE_EVERY_S = 10.0
READING_S = 0.005  # For each turn. A flood of hops must leave time to estimate them.
QUEUED_ESTIMATES = 2000  # For each subscriber.


@dataclass
class _Stream:
    last_header: HopHeader | None = None
    newest: EstimateMessage | None = None
    published_s: float = 0.0
    skipped_s: float = -math.inf
    windows_failed: int = 0
    error: str | None = None
    unsaved: bool = False


class Worker:
    def __init__(self, settings: ServiceSettings, sockets: Sockets, lifeline: Lifeline) -> None:
        link = settings.own_link
        self._settings, self._sockets, self._lifeline = settings, sockets, lifeline
        self._estimates = sockets.open(zmq.PUB, sndhwm=QUEUED_ESTIMATES, maxmsgsize=4096)
        sockets.bind(self._estimates, settings.publish, "--publish")
        claim(link.folder, "worker")
        sockets.bind(self._estimates, link.endpoint(Inner.ESTIMATES), "--link")
        self._hops = sockets.open(zmq.ROUTER, rcvhwm=QUEUED_HOPS, maxmsgsize=-1)
        sockets.bind(self._hops, link.endpoint(Inner.HOPS), "--link")
        control = sockets.bind(sockets.open(zmq.ROUTER), link.endpoint(Inner.WORKER_CONTROL), "--link")

        self._state = StateFolder(settings.state_folder)
        self._state.claim()
        self._pipeline = self._state.load_settings(settings.pipeline)
        self._follower = Follower(self._pipeline, saved=self._state.load_coupling)
        self._backlog = Backlog(self._skip, settings.max_delay_s)
        self._streams: defaultdict[str, _Stream] = defaultdict(_Stream)
        self._removed_bands: dict[str, int] = {}  # With the settings' number: older hops are still on their way.
        self._ingest: bytes | None = None  # Its address on the hop socket.
        handlers: dict[Verb, Handler] = {
            Verb.STATUS: lambda *_: self._report(),
            Verb.NEWEST: lambda stream, _: self._newest(stream),
            Verb.ARRAY: lambda stream, _: self._follower.array(stream),
            Verb.COUPLING: lambda stream, _: self._follower.coupling(stream),
            Verb.SPECTRUM: lambda stream, _: self._follower.spectrum(stream),
            Verb.CHANNELS: lambda stream, _: self._follower.channels(stream),
            Verb.TRACKS: lambda stream, _: self._follower.tracks(stream),
            Verb.SETTINGS: lambda stream, _: self._settings_of(stream),
            Verb.CHANGE_SETTINGS: self._change_settings,
            Verb.RESET_COUPLING: lambda stream, _: self._reset_coupling(stream),
            Verb.FORGET: lambda stream, _: self._forget(stream),
        }
        self._loop = Loop(lifeline, control, handlers, warm_up_follower)
        self._relay, self._turns = self._loop.relay, Turns()
        self._next_save_s = time.monotonic() + SAVE_EVERY_S

    def run(self) -> None:
        self._loop.run(self._turn)
        self._save()
        self._state.close()

    def _turn(self) -> None:
        if time.monotonic() > self._next_save_s and not self._state.busy:
            self._next_save_s = time.monotonic() + SAVE_EVERY_S
            self._save()
        wanted = [(self._hops, READABLE)] if self._loop.warm else []
        arrived = self._hops in self._loop.wait(wanted, busy=bool(self._backlog and self._due()))
        if arrived and not self._backlog and not self._relay.busy:
            if hop := self._read_hop():
                self._estimate(hop, time.monotonic())
            self._catch_up()
            return
        if arrived:
            self._catch_up()
        if due := self._due():
            started_s = time.monotonic()
            self._estimate(self._backlog.take(self._turns.choose(due)), started_s)

    def _due(self) -> list[str]:
        return [parent for parent in self._backlog.parents if parent not in self._relay.busy]

    def _catch_up(self) -> None:
        """Read what has come, so that the backlog knows how far behind each stream is."""
        deadline_s = time.monotonic() + READING_S
        while can(self._hops, READABLE) and time.monotonic() < deadline_s:
            if hop := self._read_hop():
                self._backlog.add(hop.stream, hop, hop.scatter.nbytes)

    def _read_hop(self) -> Hop | None:
        peer, *frames = receive(self._hops)
        if len(frames) == 1:  # Ingest has connected.
            self._ingest = peer.bytes
            self._tell_ingest(Verb.RESUME, json.dumps(self._next_indices()))
            self._send_settings()
            self._lifeline.announce(f"Publishing estimates at {self._settings.publish}")
            return None
        hop = Hop.decode(frames)
        if hop.header.settings_number < self._removed_bands.get(hop.stream, 0):
            return None
        self._streams[hop.stream].last_header = hop.header
        return hop

    def _next_indices(self) -> dict[str, int]:
        """Say where each stream had got to, so that a new ingest can count what died with the old."""
        headers = {name: stream.last_header for name, stream in self._streams.items()}
        return {name: last.sample_index + last.snapshots for name, last in headers.items() if last and not last.end}

    def _estimate(self, hop: Hop, started_s: float) -> None:
        if self._add(hop):
            fit = partial(self._follower.estimate, hop.stream, published_ns=time.time_ns())
            self._relay.run(parent_stream(hop.stream), fit, partial(self._publish, hop.stream, started_s))

    def _publish(self, name: str, started_s: float, message: EstimateMessage | Exception) -> None:
        if isinstance(message, Exception):
            self._fail(name, message)
        else:
            if self._state.doubts(name):
                message = message.flagged(Flag.SETTINGS_LOST)
            send(self._estimates, message.encode())
            stream = self._streams[name]
            stream.newest, stream.published_s, stream.error, stream.unsaved = message, time.monotonic(), None, True
        self._turns.charge(parent_stream(name), time.monotonic() - started_s)

    def _add(self, hop: Hop) -> bool:
        try:
            self._follower.add(hop)
        except Exception as error:  # One stream's fault must not stop the others.
            self._fail(hop.stream, error)
            return False
        return True

    def _skip(self, hop: Hop) -> None:
        """Put a hop into its window without estimating that. While a window is being fitted, it is out of reach."""
        self._streams[hop.stream].skipped_s = time.monotonic()
        if parent_stream(hop.stream) not in self._relay.busy:
            self._add(hop)

    def _fail(self, name: str, error: Exception) -> None:
        stream, users_mistake = self._streams[name], isinstance(error, ValueError)
        stream.windows_failed += 1
        stream.error = str(error) if users_mistake else repr(error)
        log.error("Stream %s: %s", name, stream.error, exc_info=None if users_mistake else error)

    def _save(self) -> None:
        self._state.retry()
        for name, stream in self._streams.items():
            if stream.unsaved and self._state.folder:
                stream.unsaved = False
                self._relay.when_free(parent_stream(name), partial(self._save_coupling, name))

    def _save_coupling(self, name: str) -> None:
        try:
            if name in self._streams:  # It may have been forgotten while this waited.
                self._state.save_coupling(name, self._follower.saved_coupling(name))
        except Exception:
            log.exception("Cannot save the coupling of %s", name)

    def _newest(self, name: str) -> bytes:
        if name not in self._streams or not (newest := self._streams[name].newest):
            raise KeyError(name)
        age_s = time.monotonic() - self._streams[name].published_s
        return with_age(newest.encode()[1], age_s, self._settings.stale_after_s)

    def _settings_of(self, stream: str) -> NumberedSettings:
        return NumberedSettings(number=self._pipeline.number, settings=self._pipeline.for_stream(stream))

    def _change_settings(self, stream: str, body: bytes) -> NumberedSettings:
        changed = self._pipeline.changed(stream, patch := json.loads(body))
        if len(changed.streams) > max(self._settings.max_streams, len(self._pipeline.streams)):
            raise ValueError("too many streams have their own settings: forget one, or raise --max-streams")
        self._follower.check(changed)
        # `doastream calibrate` loads a calibration without anyone looking at the other settings.
        self._adopt(changed, confirmed="" if patch.keys() == {"calibration"} else stream)
        return self._settings_of(stream)

    def _reset_coupling(self, stream: str) -> None:
        """This also serves a stream that has not come back since the restart, and so has only a file."""
        if not self._state.remove_coupling(stream) or self._follows(stream):
            self._follower.reset_coupling(stream)

    def _follows(self, stream: str) -> bool:
        return stream in map(parent_stream, self._follower.counters())

    def _forget(self, stream: str) -> bytes:
        """Answer whether the stream had a saved coupling, which no report would have shown."""
        configured = self._settings.pipeline.streams.get(stream)
        if self._pipeline.streams.get(stream) != configured:
            without = self._pipeline.without(stream)
            restored = without.streams | ({stream: configured} if configured else {})
            self._adopt(without.model_copy(update={"streams": restored}))
        had_coupling = self._state.remove_coupling(stream)
        self._tell_ingest(Verb.FORGET, stream)
        self._backlog.discard(lambda name: parent_stream(name) == stream)
        self._turns.forget(stream)
        for name in [name for name in self._streams if parent_stream(name) == stream]:
            del self._streams[name]
        if self._follows(stream):
            self._follower.forget(stream)
        return json.dumps(had_coupling).encode()

    def _adopt(self, pipeline: PipelineSettings, confirmed: str = "") -> None:
        """Save first: settings that a restart would lose are never used."""
        self._state.save_settings(self._settings.pipeline, pipeline, confirmed)
        self._pipeline = pipeline
        for band in self._follower.configure(pipeline):
            self._streams.pop(band, None)
            self._removed_bands[band] = pipeline.number
        self._backlog.discard(lambda name: self._removed_bands.get(name) == pipeline.number)
        self._send_settings()

    def _send_settings(self) -> None:
        self._tell_ingest(Verb.SETTINGS, self._pipeline.model_dump_json())

    def _tell_ingest(self, verb: Verb, body: str) -> None:
        if self._ingest:
            self._hops.send_multipart([self._ingest, verb.encode(), body.encode()])

    def _report(self) -> WorkerReport:
        now_s, counters, stale_after_s = time.monotonic(), self._follower.counters(), self._settings.stale_after_s
        streams = {name: WorkerStream() for name in self._pipeline.streams}  # Expected, whether or not they have come.
        for name, stream in self._streams.items():
            report = streams[name] = WorkerStream(
                **dict(counters.get(name) or WorkerCounters()),
                skipping=now_s - stream.skipped_s < stale_after_s,
                fitting_s=now_s - self._relay.busy.get(parent_stream(name), now_s),
                windows_failed=stream.windows_failed,
                error=stream.error,
            )
            if newest := stream.newest:
                report.age_s, report.sources = now_s - stream.published_s, len(newest.sources)
                report.flags, report.spacing_assumed = newest.flags, newest.spacing_assumed
        return WorkerReport(
            **self._loop.vitals(),
            ready=self._ingest is not None,
            endpoint=self._settings.publish,
            key_problems=self._sockets.key_problems(),
            state_dir=str(self._state.folder) if self._state.folder else None,
            state_problems=self._state.problems,
            streams=streams,
        )


def run(settings: ServiceSettings, lifeline: Lifeline) -> None:
    with Sockets(settings) as sockets:
        Worker(settings, sockets, lifeline).run()
