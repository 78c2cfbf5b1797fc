"""GNU Radio's ZMQ PUB Sink and PUSH Sink, fed a vector stream in which one item is one snapshot."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import zmq
from zmq.utils.monitor import recv_monitor_message

from doastream.clients.bridges.outbox import Outbox
from doastream.clients.bridges.relay import RadioLost, Relay
from doastream.clients.files.readers import pmt
from doastream.clients.files.sample_types import SampleType
from doastream.clients.files.timeline import Timeline, positive
from doastream.service.keepalive import ZMQ_KEEPALIVE
from doastream.service.messages.header import MAX_FRAME_BYTES, Frame
from doastream.service.multipart import READABLE, can, receive

_TAG_MAGIC = bytes.fromhex("f05f01")  # With the header's version.
_OPENING_MESSAGES = 3
_POLL_MS = 100
_SOCKET_OPTIONS = ZMQ_KEEPALIVE | {
    "linger": 0,
    "maxmsgsize": MAX_FRAME_BYTES,
    "reconnect_ivl": 3 * _POLL_MS,  # So that a disconnection is seen before the next flowgraph's samples arrive.
}


@dataclass(frozen=True)
class Message:
    offset: int | None  # The flowgraph's count of the first item; None without Pass Tags.
    tags: dict[int, dict[str, Any]]  # By the item's offset, then by key.
    payload: memoryview

    @classmethod
    def parse(cls, frame: memoryview, snapshot_bytes: int, *, surely_tagged: bool) -> "Message":
        if frame[: len(_TAG_MAGIC)] == _TAG_MAGIC:
            try:
                return cls._parse_tagged(frame)
            except ValueError:
                if surely_tagged or len(frame) % snapshot_bytes:  # Otherwise samples happen to begin like a header.
                    raise
        return cls(None, {}, frame)

    @classmethod
    def _parse_tagged(cls, frame: memoryview) -> "Message":
        reader, tags = pmt.PmtReader(frame), dict[int, dict[str, Any]]()
        offset, count = reader.unpack("<3xQQ")
        for _ in range(count):
            (item,), key, value, _source = reader.unpack("<Q"), reader.value(), reader.value(), reader.value()
            if key in ("rx_time", "rx_rate", "rx_freq"):
                tags.setdefault(item, {}).setdefault(key, value)  # Every channel brings its own copy.
        if offset >= 2**62:
            raise ValueError("a GNU Radio header holds an impossible offset")
        return cls(offset, tags, frame[reader.position :])


class Flowgraph:
    """Turns one sink's messages into blocks. A given rate overrides the tags, which decimation leaves stale."""

    def __init__(
        self,
        relay: Relay,
        elements: int,
        kind: SampleType,
        sample_rate_hz: float | None = None,
        center_frequency_hz: float | None = None,
    ) -> None:
        self.relay = relay
        self.outbox = Outbox(relay, sample_rate_hz, center_frequency_hz, kind.full_scale)
        self._elements, self._kind, self._given_rate_hz = elements, kind, sample_rate_hz
        self._last: range | None = None  # The offsets of the last tagged message's items.
        self._started = False
        self._vector_lengths: list[float] = []

    @property
    def tagged(self) -> bool:
        return self._last is not None

    def take(self, frames: Sequence[Frame]) -> None:
        snapshot_bytes = self._elements * self._kind.size
        try:
            message = Message.parse(memoryview(frames[-1]), snapshot_bytes, surely_tagged=self.tagged)
        except ValueError as error:
            self.relay.count("unreadable messages dropped")
            self.relay.trouble(f"dropped a message: {error}")
            return
        if len(message.payload) % snapshot_bytes:
            raise ValueError(
                f"GNU Radio sent {len(message.payload)} bytes, which are not whole snapshots of {self._elements} "
                f"{self._kind} samples; --elements and --dtype must match the sink's vector length and type"
            )
        items = self._kind.decode(np.frombuffer(message.payload, np.uint8).reshape(-1, snapshot_bytes))
        if message.offset is None:
            self._last = None
            self.relay.description = "samples; without Pass Tags, lost ones cannot be noticed"
        else:
            self.relay.description = "samples and tags"
            self._follow(range(message.offset, message.offset + len(items)))
        start = 0
        for offset, tags in sorted(message.tags.items()):
            if self._last and offset in self._last:
                self.outbox.add(items[start : offset - self._last.start])
                start = offset - self._last.start
                self._apply(tags, opening=not self._started and not start)
        self.outbox.add(items[start:])
        self._started = True

    def disconnected(self) -> None:
        """With tags, the next offset tells what was missed. Without, the stream can only start again."""
        self.outbox.flush()
        if not self.tagged:
            self._restart(0)

    def _restart(self, sample_index: int) -> None:
        self.outbox.flush()
        self.outbox.timeline = Timeline(self.outbox.timeline.sample_rate_hz)
        self.outbox.timeline.sample_index = sample_index
        self._started = False

    def _follow(self, offsets: range) -> None:
        last, self._last = self._last, offsets
        if last is None or offsets.start < last.stop:
            self._restart(offsets.start)
        else:
            self.outbox.timeline.sample_index += offsets.start - last.stop
        # Offsets count the sink's own items. No queue is full yet, so a steady mismatch at the start is not loss.
        if last and offsets.start > last.start and len(self._vector_lengths) < _OPENING_MESSAGES:
            self._vector_lengths.append(len(last) * self._elements / (offsets.start - last.start))
            length = self._vector_lengths[0]
            if length != self._elements and self._vector_lengths == [length] * _OPENING_MESSAGES:
                raise ValueError(f"the sink's vectors hold {length:g} samples, but --elements is {self._elements}")

    def _apply(self, tags: dict[str, Any], *, opening: bool) -> None:
        timeline = self.outbox.timeline
        if (device_ns := pmt.time_ns(tags.get("rx_time"))) is not None:
            if not opening and not timeline.has_clock:
                self.relay.count("overflows or retunes with no earlier rx_time, each counted as one lost snapshot")
                timeline.skip_unknown()
            if lost := timeline.stamp(device_ns):
                self.relay.count("snapshots that the radio lost in overflows", lost)
        timeline.set_rate(self._given_rate_hz or positive(tags.get("rx_rate")))
        self.outbox.center_frequency_hz = positive(tags.get("rx_freq")) or self.outbox.center_frequency_hz


def listen(flowgraph: Flowgraph, endpoint: str, *, push: bool, key: str | None) -> NoReturn:
    """Feed the flowgraph's messages to `flowgraph` until the sink disconnects, then raise RadioLost."""
    flowgraph.relay.silence_advice = f"is the flowgraph running, with this address{' and key' * bool(key)}?"
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PULL if push else zmq.SUB)
    with socket:
        for option, value in _SOCKET_OPTIONS.items():
            setattr(socket, option, value)
        socket.ipv6 = "[" in endpoint
        if not push:
            socket.subscribe(key or "")
        with socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED) as monitor:
            try:
                socket.connect(endpoint)
            except zmq.ZMQError as error:
                raise ValueError(f"{endpoint!r} is not an address like tcp://127.0.0.1:5600") from error
            _take_messages(flowgraph, socket, monitor, key)


def _take_messages(
    flowgraph: Flowgraph, socket: zmq.Socket[bytes], monitor: zmq.Socket[bytes], key: str | None
) -> NoReturn:
    checked_at, agreed, gone = time.monotonic(), False, False
    while True:
        if not (waiting := can(socket, READABLE)):
            flowgraph.outbox.flush()
            waiting = bool(socket.poll(_POLL_MS))
        # Also while busy: a flowgraph that restarted while the service was away leaves no pause in the queue.
        if not waiting or time.monotonic() - checked_at >= _POLL_MS / 1000:
            checked_at = time.monotonic()
            while monitor.poll(0):
                if recv_monitor_message(monitor)["event"] == zmq.EVENT_DISCONNECTED:
                    gone = True
                    continue
                if gone:
                    flowgraph.disconnected()
                    flowgraph.relay.tell("the flowgraph stopped, and is back")
                agreed, gone = True, False
        if waiting:
            frames = receive(socket)
            if key is None or frames[0].buffer == key.encode():  # A subscription matches by prefix: ch1 admits ch10.
                flowgraph.take(frames)
        elif gone and not can(socket, READABLE):
            flowgraph.disconnected()
            raise RadioLost(
                "the flowgraph stopped" if agreed else "it is another kind of sink; --push is for a PUSH Sink only"
            )
