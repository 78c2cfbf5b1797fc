"""The service's account of itself: every counter, and a name for every silence."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta
from pydantic import BaseModel, Field

from doastream.service.messages.estimate import EstimateMessage
from doastream.service.messages.process_reports import (
    Drops,
    IngestStream,
    IngestSummary,
    Rejection,
    WorkerStream,
    WorkerSummary,
)
from doastream.service.messages.rejection import Reason


class State(StrEnum):
    """Most urgent first: the service as a whole takes the first state that any of its parts is in."""

    DOWN = "down"
    FAILING = "failing"
    REJECTED = "rejected"
    DUPLICATE = "duplicate"
    OVERLOADED = "overloaded"
    STALLED = "stalled"
    WARMING_UP = "warming_up"
    LIVE = "live"
    NO_SOURCE = "no_source"
    ENDED = "ended"
    NEVER_CONNECTED = "never_connected"


class Explained(BaseModel):
    state: State
    advice: str = Field(description="What the state means here, and the next step.")


class StreamStatus(WorkerStream, Drops, IngestStream, Explained):
    """A sub-band's snapshots and messages count under its stream. The counters of a process that is down read zero."""

    link: str = Field(description="The pair that carries it.")
    tap: str | None = Field(description="Where a recorder subscribes to its raw blocks.")


class PairStatus(Explained):
    link: str
    ingest: IngestSummary | None = Field(description="Null if it does not answer.")
    worker: WorkerSummary | None = Field(description="Null if it does not answer.")

    @property
    def ready(self) -> bool:
        return bool(self.ingest and self.ingest.ready and self.worker and self.worker.ready)


class Status(Explained):
    v: Literal[1] = 1
    ready: bool = Field(description="Every pair can take a block and answer it.")
    rejected: dict[Reason, int] = Field(description="Messages that were turned away, by reason.")
    last_rejection: Rejection | None
    streams: dict[str, StreamStatus]
    pairs: list[PairStatus] = Field(description="Each ingest and its worker.")


class AgedEstimate(EstimateMessage, frozen=True, kw_only=True):
    """An estimate as it was published, and its age."""

    age_s: Annotated[float, Meta(description="Since it was published.")]
    stale: Annotated[bool, Meta(description="True once it is older than the setting `stale_after_s`.")]


def with_age(estimate_json: bytes, age_s: float, stale_after_s: float) -> bytes:
    """Return the JSON of an `AgedEstimate`, without parsing that of the estimate."""
    return b'%s,"age_s":%.3f,"stale":%s}' % (estimate_json[:-1], age_s, b"true" if age_s > stale_after_s else b"false")
