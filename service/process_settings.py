"""Every setting of the processes: its type, limits, default and help, grouped by the processes that read it.

`settings.py` makes its schema of these, and the command line its flags. That must start quickly, so no pydantic here.
"""

from pathlib import Path
from typing import Annotated, NamedTuple

from annotated_types import Ge, Gt, Interval, MinLen

from doastream.service import addresses


class Help(NamedTuple):
    text: str
    metavar: str | None = None


class SharedSettings:
    link: Annotated[
        str | None, Help("Joins an ingest, its worker and the API: ipc://FOLDER or tcp://HOST:PORT.", "ADDRESS")
    ] = None
    keys: Annotated[Path | None, Help("The service's folder from `doastream keygen`.", "DIR")] = None
    trusted_network: Annotated[bool, Help("Allow binding beyond loopback without keys or a token.")] = False
    stale_after_s: Annotated[float, Gt(0), Help("Silence that counts as a stall.", "S")] = 2
    hang_timeout_s: Annotated[float, Interval(ge=1, le=86400), Help("End a process that is stuck this long.", "S")] = 30


class PairSettings:
    max_delay_s: Annotated[float, Ge(0), Help("Skip windows when this far behind.", "S")] = 0.25
    max_streams: Annotated[int, Interval(ge=1, le=4096), Help("Reject further streams.", "N")] = 64


class IngestSettings:
    ingest: Annotated[str, Help("Where blocks come in.", "ENDPOINT")] = addresses.INGEST
    ingest_threads: Annotated[int, Interval(ge=1, le=256), Help("Threads that reduce samples.", "N")] = 1
    tap: Annotated[str | None, Help("Where a recorder on another machine gets raw blocks.", "ENDPOINT")] = None


class WorkerSettings:
    publish: Annotated[str, Help("Where estimates go out.", "ENDPOINT")] = addresses.PUBLISH
    state_dir: Annotated[Path | None, Help("Keeps couplings and changed settings across restarts.", "DIR")] = None
    save_state: Annotated[bool, Help("Whether to read and write that folder.")] = True


class ApiSettings:
    http: Annotated[str, Help("For REST and the page.", "HOST:PORT")] = addresses.HTTP
    token: Annotated[
        str | None, MinLen(16), Help("What HTTP clients must send. DOASTREAM_TOKEN hides it from `ps`.")
    ] = None
    follow: Annotated[tuple[str, ...], Help("The link of a pair to follow. Repeat it for each.", "ADDRESS")] = ()
