"""Where ingest republishes the blocks that it accepts, while a recorder listens.

A message is a block's three frames and a tally: how many blocks of that stream have been offered, this one included.
ZeroMQ drops what a slow recorder has no room for, and the tally lets the recorder count it. Each subscription is
answered with its topic and the tally alone, so a recorder can also count the last blocks before a silence.
"""

import zmq

from doastream.service.addresses import Inner
from doastream.service.messages.header import MAX_FRAME_BYTES
from doastream.service.multipart import send
from doastream.service.runtime.sockets import Sockets
from doastream.service.settings import ServiceSettings

QUEUED_BLOCKS = 64  # For each recorder.
LARGE_BYTES = MAX_FRAME_BYTES // QUEUED_BLOCKS  # ZeroMQ only counts blocks, so larger ones are weighed here.
MOST_LARGE_BYTES = 2 * MAX_FRAME_BYTES
LAST_QUESTION = b"?"  # Follows the stream's id, so that a recorder which is stopping knows this answer from older ones.


class Tap:
    def __init__(self, settings: ServiceSettings, sockets: Sockets) -> None:
        self.endpoint = settings.tap or settings.own_link.endpoint(Inner.TAP)
        self.socket = sockets.open(zmq.XPUB, sndhwm=QUEUED_BLOCKS, maxmsgsize=4096, xpub_verbose=1)
        sockets.bind(self.socket, self.endpoint, "--tap" if settings.tap else "--link")
        self._tallies: dict[bytes, int] = {}  # By each stream that a recorder has asked for.
        self._unsent: list[tuple[zmq.MessageTracker, int]] = []

    @property
    def recording(self) -> bool:
        return bool(self._tallies)

    def read_subscription(self) -> None:
        """XPUB reports each subscription with a 1, and the exit of a stream's last subscriber with a 0."""
        message = self.socket.recv()
        kind, topic = message[:1], message[1:]
        if kind == b"\1":
            if not topic.endswith(LAST_QUESTION):
                self._tallies.setdefault(topic, 0)
            send(self.socket, [topic, b"%d" % self._tallies.get(topic.removesuffix(LAST_QUESTION), 0)])
        elif kind == b"\0":
            self._tallies.pop(topic, None)

    def offer(self, frames: list[zmq.Frame]) -> None:
        """Pass a block on without a copy, if its stream has a recorder and there is room."""
        if not self._tallies or (stream := frames[0].bytes) not in self._tallies:
            return
        self._tallies[stream] += 1
        _, header, samples = frames
        if (size_bytes := len(samples)) > LARGE_BYTES:
            self._unsent = [(tracker, held) for tracker, held in self._unsent if not tracker.done]
            if size_bytes + sum(held for _, held in self._unsent) > MOST_LARGE_BYTES:
                return
            samples = zmq.Frame(samples.buffer, track=True, copy=False)
            assert samples.tracker
            self._unsent.append((samples.tracker, size_bytes))
        send(self.socket, [stream, header, samples, b"%d" % self._tallies[stream]], copy=False)
