"""What ingest and the worker report about themselves and their streams. Counters run from the process's start."""

from pydantic import BaseModel, Field

from doastream.dsp.flags import Flag
from doastream.service.messages.rejection import Reason


class IngestCounters(BaseModel):
    snapshots_received: int = Field(0, description="In messages that were accepted.")
    snapshots_lost: int = Field(0, description="Skipped by the sample index, except after an `end`.")
    snapshots_gated: int = Field(0, description="Received while the gate was shut.")
    messages: int = Field(0, description="Blocks and hops that were accepted.")
    gaps: int = Field(0, description="How often snapshots were lost.")
    restarts: int = Field(0, description="How often the sample index went back or the number of elements changed.")
    retunes: int = Field(0, description="How often the sample rate, the centre frequency or the spacing changed.")
    time_jumps: int = Field(0, description="How often `time_ns` jumped although the sample index went on.")
    clashes: int = Field(0, description="How often one sender took over from another that uses the same id.")
    clashing: bool = Field(False, description="Its newest messages came from more than one sender.")
    elements: int | None = None
    sample_rate_hz: float | None = None
    center_frequency_hz: float | None = None
    spacing_m: float | None = Field(None, description="As the sender states it.")


class WorkerCounters(BaseModel):
    windows_estimated: int = 0
    windows_skipped: int = Field(0, description="Passed over because the worker was behind.")


class Rejection(BaseModel):
    reason: Reason
    detail: str = Field(description="What was wrong, and what was expected.")
    stream: str | None = Field(description="Null if the message had no valid stream id.")
    age_s: float


class ProcessReport(BaseModel):
    ready: bool = Field(description="Compiled, and joined to the other process of its pair.")
    pid: int
    started_ns: int = Field(description="Unix time at which the process and its counters started.")
    load: float = Field(description="The share of the last second that it spent working.")
    endpoint: str = Field(description="Where it takes blocks or publishes estimates.")
    key_problems: list[str] = Field([], description="Files in the `clients` folder of `--keys` that hold no key.")


class IngestSummary(ProcessReport):
    senders: int = Field(description="How many are connected.")
    disconnects: int = Field(description="How often one has left, or was cut off for a frame past the limit.")
    failed_connections: int = Field(description="Peers that had the wrong keys, socket type or protocol.")
    tap: str = Field(description="Where a recorder subscribes to raw blocks.")
    recording: bool = Field(description="True while a recorder is subscribed.")
    rejected: dict[Reason, int]
    last_rejection: Rejection | None


class IngestStream(IngestCounters):
    silent_s: float | None = Field(None, description="Since its last accepted message.")
    ended: bool = Field(False, description="That message ended a burst or a recording.")
    rejection: Rejection | None = Field(None, description="Why its newest message was rejected, if it was.")


class Drops(BaseModel):
    hops_dropped: int = Field(0, description="Reduced, but dropped because the worker was absent or behind.")
    dropping: bool = Field(False, description="A hop was dropped just now.")


class IngestReport(IngestSummary):
    streams: dict[str, IngestStream]
    drops: dict[str, Drops] = {}  # Each sub-band has its own.


class WorkerSummary(ProcessReport):
    state_dir: str | None = Field(description="Null if nothing is saved.")
    state_problems: list[str] = Field(description="Files that were set aside or cannot be written, and lost settings.")


class WorkerStream(WorkerCounters):
    age_s: float | None = Field(None, description="Of its newest estimate.")
    sources: int | None = Field(None, description="How many that estimate holds.")
    flags: list[Flag] = Field([], description="That estimate's reasons for distrust.")
    spacing_assumed: bool | None = Field(None, description="True if nobody stated the spacing.")
    skipping: bool = Field(False, description="A window was skipped just now.")
    fitting_s: float = Field(0.0, description="How long the worker has been at one of its windows, if that is slow.")
    windows_failed: int = Field(0, description="Hops on which the estimator raised an error.")
    error: str | None = Field(None, description="Why its newest window failed, if it did.")


class WorkerReport(WorkerSummary):
    streams: dict[str, WorkerStream]
