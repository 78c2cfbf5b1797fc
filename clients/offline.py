"""The service's pipeline without the service: on one recording, or on many, here or on a Dask cluster."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from uuid import UUID, uuid4

from threadpoolctl import threadpool_limits

from doastream.clients.files.formats import open_recordings
from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording
from doastream.service.messages.block import Block
from doastream.service.messages.estimate import EstimateMessage
from doastream.service.pipeline.follower import Follower
from doastream.service.pipeline.follower.stream import REAL_TIME_METHOD
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings, StreamSettings


@dataclass(frozen=True)
class OfflineRun:
    """One recording's pass through the pipeline."""

    recording: Recording
    settings: StreamSettings = field(default_factory=StreamSettings)
    stream: str = "file"
    method: str = REAL_TIME_METHOD

    @property
    def _pipeline_settings(self) -> PipelineSettings:
        return PipelineSettings(defaults=self.settings)

    def blocks(self) -> Iterator[Block]:
        return self.recording.blocks(stream=self.stream)

    def new_follower(self) -> Follower:
        return Follower(self._pipeline_settings, method=self.method)

    def estimates(
        self, blocks: Iterable[Block] | None = None, follower: Follower | None = None
    ) -> Iterator[EstimateMessage]:
        """Yield an estimate for every hop, from a fresh start.

        Pass a wrapper round `blocks()` to watch them go by, and a `new_follower()` to ask it for diagnostics.
        """
        follower = follower or self.new_follower()
        # The matrices are too small to gain from BLAS's threads.
        with threadpool_limits(1), contextlib.closing(Reducer(self._pipeline_settings)) as reducer:
            for block in blocks or self.blocks():
                yield from map(follower.push, reducer.push(block))
            yield from map(follower.push, reducer.finish())


@dataclass(frozen=True)
class Batch:
    """All that it takes to open the runs. Unlike open recordings, it can be sent to another process."""

    paths: tuple[Path, ...]
    reading: FileOptions
    settings: StreamSettings = field(hash=False)
    stream: str | None
    method: str
    token: UUID = field(default_factory=uuid4)  # So that a long-lived worker opens the files anew for each batch.

    def open(self) -> list[OfflineRun]:
        recordings = open_recordings(self.paths, self.reading)
        names = [each.name for each in recordings]
        streams = [self.stream] if self.stream and len(names) == 1 else stream_ids(names)
        return [
            OfflineRun(each, self.settings, stream, self.method)
            for each, stream in zip(recordings, streams, strict=True)
        ]

    def on_cluster(self, runs: int, scheduler: str | None, workers: int | None) -> Iterator[list[EstimateMessage]]:
        """Yield each run's estimates, in order, from Dask workers that can open the same paths."""
        from doastream.clients.evaluate.cluster import spread

        return spread(partial(_all_estimates, self), range(runs), scheduler=scheduler, workers=workers)


_open_once = lru_cache(1)(Batch.open)


def _all_estimates(batch: Batch, number: int) -> list[EstimateMessage]:
    return list(_open_once(batch)[number].estimates())


def stream_ids(file_names: list[str]) -> list[str]:
    """Name each recording's stream after its file, so that a log of several tells them apart."""
    stems = [re.sub(r"[^A-Za-z0-9_-]+", "_", Path(name).stem)[:56] or "file" for name in file_names]
    if len(set(stems)) < len(stems):
        return [f"{stem}-{number}" for number, stem in enumerate(stems, 1)]
    return stems
