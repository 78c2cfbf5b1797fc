"""Each stream's accounts, from the start of the process that keeps them."""

from pydantic import BaseModel, Field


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
