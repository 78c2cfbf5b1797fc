"""Where ingest republishes the blocks that it accepts, while a recorder listens."""

import zmq

from doastream.service.addresses import Inner
from doastream.service.messages.header import MAX_FRAME_BYTES
from doastream.service.multipart import send
from doastream.service.processes.sockets import Sockets
from doastream.service.settings import ServiceSettings

QUEUED_BLOCKS = 64  # For each recorder.
LARGE_BYTES = MAX_FRAME_BYTES // QUEUED_BLOCKS  # ZeroMQ only counts blocks, so larger ones are weighed here.
MOST_LARGE_BYTES = 2 * MAX_FRAME_BYTES


class Tap:
    def __init__(self, settings: ServiceSettings, sockets: Sockets) -> None:
        self.endpoint = settings.tap or settings.own_link.endpoint(Inner.TAP)
        self.socket = sockets.open(zmq.XPUB, sndhwm=QUEUED_BLOCKS, maxmsgsize=4096)
        sockets.bind(self.socket, self.endpoint, "--tap" if settings.tap else "--link")
        self._prefixes = 0
        self._unsent: list[tuple[zmq.MessageTracker, int]] = []

    @property
    def recording(self) -> bool:
        return self._prefixes > 0

    def read_subscription(self) -> None:
        """XPUB reports a prefix's first subscriber with a 1, and its last one's exit with a 0."""
        self._prefixes += {b"\1": 1, b"\0": -1}.get(self.socket.recv()[:1], 0)

    def offer(self, frames: list[zmq.Frame]) -> None:
        """Pass a block on without a copy. If it finds no room, the recording shows a gap."""
        if not self.recording:
            return
        stream, header, samples = frames
        if (size_bytes := len(samples)) > LARGE_BYTES:
            self._unsent = [(tracker, held) for tracker, held in self._unsent if not tracker.done]
            if size_bytes + sum(held for _, held in self._unsent) > MOST_LARGE_BYTES:
                return
            samples = zmq.Frame(samples.buffer, track=True, copy=False)
            assert samples.tracker
            self._unsent.append((samples.tracker, size_bytes))
        send(self.socket, [stream, header, samples], copy=False)
