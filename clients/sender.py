"""Send snapshots to a service, as a radio does."""

import logging
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import zmq
from numpy.typing import NDArray

from doastream.clients.transport.connection import Connection
from doastream.service.addresses import INGEST
from doastream.service.messages.block import Block
from doastream.service.messages.header import check_stream_id
from doastream.service.messages.hop import Hop
from doastream.service.multipart import send

if TYPE_CHECKING:
    from doastream.service.pipeline.settings import PipelineSettings

QUEUE_MESSAGES = 16
CHECK_INTERVAL_MS = 200

log = logging.getLogger(__name__)


class Sender:
    """One stream's way into the service. It drops nothing: a busy service makes it wait, and an absent one raises.

    Blocks that are on their way when the service dies are lost. The sender then logs a warning, adds one to
    `interruptions`, and goes on once the service is back.

    Args:
        endpoint: The service's ingest socket.
        stream: The stream's id.
        wait_s: How long the service may be absent, at the start or later, before ConnectionError is raised.
        keys: The client's folder from `doastream keygen`, if the service asks for keys.
        reduce: The service's settings, to reduce the samples here and send only one covariance for each hop.
        threads: How many share that work.
        lossless: Have `close` raise ConnectionError if there was an interruption.
    """

    def __init__(
        self,
        endpoint: str = INGEST,
        stream: str = "radio",
        *,
        wait_s: float = 20.0,
        keys: Path | None = None,
        reduce: "PipelineSettings | None" = None,
        threads: int = 1,
        lossless: bool = False,
    ) -> None:
        self.stream = check_stream_id(stream)
        self.interruptions = 0
        self._lossless = lossless
        self._has_sent = False
        self._breaks, self._next_check_s = 0, 0.0
        self._reducer = None
        if reduce:
            from doastream.service.pipeline.reducer import Reducer  # Only this needs the compiler.

            self._reducer = Reducer(reduce, threads=threads, for_sending=True)
        self._next_index = 0
        self._connection = Connection(zmq.PUSH, endpoint, keys, QUEUE_MESSAGES, wait_s)
        self._connection.socket.sndtimeo = CHECK_INTERVAL_MS

    def send(self, snapshots: NDArray[Any], sample_index: int | None = None, **header: Any) -> None:
        """Send complex snapshots of shape (elements, count), or int16 ones of shape (elements, count, 2).

        They follow on from the last ones, unless `sample_index` jumps to show that the radio lost some. `header` takes
        `sample_rate_hz`, `center_frequency_hz`, `spacing_m` or `layout`, `time_ns`, `end`, `full_scale` and
        `clipped`. The array may be reused at once.
        """
        index = self._next_index if sample_index is None else sample_index
        self.send_block(Block.from_snapshots(self.stream, snapshots, index, **header), copy=True)

    def send_block(self, block: Block, *, copy: bool = False) -> None:
        """Send a block as it is. Without `copy`, its samples must never be written to again."""
        self._next_index = block.header.sample_index + block.snapshots
        self._put(self._reducer.push(block) if self._reducer else [block], copy=copy)

    def close(self) -> None:
        """Return once the service has read everything that was sent."""
        if self._connection.socket.closed:
            return
        try:
            self._put(self._reducer.finish() if self._reducer else [], copy=False)
            self._connection.deliver_and_close()
        finally:
            self._release()
            self._note_breaks()
        if self._lossless and self.interruptions:
            raise ConnectionError(
                f"not all of stream {self.stream} is known to have arrived: the service at {self._connection.endpoint} "
                "went away with blocks on their way. `doastream status` shows what it has; send the stream again"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._lossless &= kind is None  # The error that ends the sending is the one to show.
        # After a bad block or a damaged file, the good blocks before it are still owed to the service.
        if kind is None or (issubclass(kind, Exception) and self._connection.is_up()):
            self.close()
        self._release()

    def _release(self) -> None:
        self._connection.close()
        if self._reducer:
            self._reducer.close()

    def _put(self, messages: Iterable[Block | Hop], *, copy: bool) -> None:
        for message in messages:
            if time.monotonic() > self._next_check_s:  # A check costs as much as a send.
                self._next_check_s = time.monotonic() + CHECK_INTERVAL_MS / 1000
                self._connection.is_up()
                self._note_breaks()
            frames = message.encode()
            while not send(self._connection.socket, frames, copy=copy):
                self._connection.require()
            self._has_sent = True

    def _note_breaks(self) -> None:
        if self._connection.breaks > self._breaks and self._has_sent:
            self.interruptions += 1
            log.warning("The service went away, so any blocks of %s that it had not reduced are lost.", self.stream)
        self._breaks = self._connection.breaks
