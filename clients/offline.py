"""The service's pipeline on a recording, without the service."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits

from doastream.clients.files.recording import Recording
from doastream.service.messages.block import Block
from doastream.service.messages.estimate import EstimateMessage
from doastream.service.pipeline.follower import Follower
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings, StreamSettings
from doastream.service.pipeline.stream_follower import REAL_TIME_METHOD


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
