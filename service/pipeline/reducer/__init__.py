"""The first half of the pipeline: blocks in, hops out, and every snapshot accounted for."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from doastream.service.messages.block import Block
from doastream.service.messages.hop import Hop
from doastream.service.messages.process_reports import IngestCounters
from doastream.service.messages.rejection import Reason, Rejected
from doastream.service.pipeline.reducer.stream import StreamReducer
from doastream.service.pipeline.settings import MAX_SUBBANDS, PipelineSettings, parent_stream


class Reducer:
    """Reduces any number of streams.

    Args:
        threads: How many share out each large block.
        for_sending: Also give the hops that a gate or filter leaves empty, which ingest would take for loss.
        shared: Other streams wait for each block, so refuse one that would take too long.
    """

    def __init__(
        self,
        settings: PipelineSettings,
        *,
        threads: int = 1,
        max_streams: int = 64,
        for_sending: bool = False,
        shared: bool = False,
    ) -> None:
        self._for_sending, self._shared = for_sending, shared
        self._settings, self._threads, self._max_streams = settings, threads, max_streams
        self._pool = ThreadPoolExecutor(threads - 1, "reducer") if threads > 1 else None
        self._streams: dict[str, StreamReducer] = {}

    def configure(self, settings: PipelineSettings) -> None:
        """Use these settings from each stream's next message on."""
        self._settings = settings

    def push(self, message: Block | Hop) -> Iterator[Hop]:
        """Return the hops that this message completes, or raise Rejected and change nothing.

        The hops are made as they are read, so that one block cannot fill the memory. Read them all.
        """
        stream = self._streams.get(message.stream)
        if stream is None:
            self._check_room(message.stream)
            stream = StreamReducer(message.stream, self._pool, self._threads, self._for_sending, self._shared)
        hops = stream.push(message, self._settings.for_stream(message.stream), self._settings.number)
        self._streams[message.stream] = stream
        return hops

    def _check_room(self, stream: str) -> None:
        """A stream and the sub-bands that it sends as hops take one place."""
        parent, parents = parent_stream(stream), set(map(parent_stream, self._streams))
        if parent not in parents and len(parents) >= self._max_streams:
            detail = f"stream {stream} would pass the limit of {self._max_streams} streams; forget another"
            raise Rejected(Reason.TOO_MANY_STREAMS, detail)
        if stream != parent and sum(name.startswith(f"{parent}.") for name in self._streams) >= MAX_SUBBANDS:
            detail = f"{stream} would pass the limit of {MAX_SUBBANDS} sub-bands; forget {parent} to drop its old ones"
            raise Rejected(Reason.TOO_MANY_STREAMS, detail)

    def finish(self) -> Iterator[Hop]:
        """Close every stream's partial hop."""
        for stream in self._streams.values():
            yield from stream.end_run()

    def counters(self) -> dict[str, IngestCounters]:
        return {name: stream.continuity.counters() for name, stream in self._streams.items()}

    def forget(self, stream: str) -> None:
        self._streams = {
            name: kept for name, kept in self._streams.items() if stream not in (name, parent_stream(name))
        }

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()


def warm_up_reducer() -> None:
    """Load or compile the kernels, so that the first real block is not kept waiting."""
    elements, snapshots = 8, 256
    reducer = Reducer(PipelineSettings.from_tables({"subbands": {"b": {"offset_hz": 0, "bandwidth_hz": 5e3}}}, {}))
    for samples in np.ones((elements, snapshots), np.complex64), np.ones((elements, snapshots, 2), np.int16):
        list(reducer.push(Block.from_snapshots("warm", samples, 0, sample_rate_hz=1e4, end=True)))
