"""`doastream serve`, the three commands that each run one of its processes, and `keygen`."""

import contextlib
import signal
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from doastream.clients.cli.options import with_option_groups
from doastream.clients.cli.stream_options import StreamOptions
from doastream.service import addresses

if TYPE_CHECKING:
    from doastream.service.settings import ServiceSettings


def _flag(text: str, metavar: str | None = None) -> Any:
    """A flag whose default lies in the settings, so that a variable or the file can stand in for it."""
    return Option(help=text, metavar=metavar, show_default=False)


@dataclass
class SharedFlags:
    config: Annotated[Path | None, _flag("A TOML file of these settings and each stream's.", "FILE")] = None
    link: Annotated[
        str | None, _flag("Joins an ingest, its worker and the API: ipc://FOLDER or tcp://HOST:PORT.", "ADDRESS")
    ] = None
    keys: Annotated[Path | None, _flag("The service's folder from `doastream keygen`.", "DIR")] = None
    trusted_network: Annotated[bool | None, _flag("Allow binding beyond loopback without keys or a token.")] = None
    stale_after_s: Annotated[float | None, _flag("Silence that counts as a stall.  [default: 2]", "S")] = None
    hang_timeout_s: Annotated[float | None, _flag("End a process that is stuck this long.  [default: 30]", "S")] = None


@dataclass
class PairFlags:
    max_delay_s: Annotated[float | None, _flag("Skip windows when this far behind.  [default: 0.25]", "S")] = None
    max_streams: Annotated[int | None, _flag("Reject further streams.  [default: 64]", "N")] = None


@dataclass
class IngestFlags:
    ingest: Annotated[str | None, _flag(f"Where blocks come in.  [default: {addresses.INGEST}]", "ENDPOINT")] = None
    ingest_threads: Annotated[int | None, _flag("Threads that reduce samples.  [default: 1]", "N")] = None
    tap: Annotated[str | None, _flag("Where a recorder on another machine gets raw blocks.", "ENDPOINT")] = None


@dataclass
class WorkerFlags:
    publish: Annotated[str | None, _flag(f"Where estimates go out.  [default: {addresses.PUBLISH}]", "ENDPOINT")] = None
    state_dir: Annotated[Path | None, _flag("Keeps couplings and changed settings across restarts.", "DIR")] = None
    save_state: Annotated[bool | None, _flag("Whether to read and write that folder.  [default: yes]")] = None


@dataclass
class ApiFlags:
    http: Annotated[str | None, _flag(f"For REST and the page.  [default: {addresses.HTTP}]", "HOST:PORT")] = None
    token: Annotated[str | None, _flag("What HTTP clients must send. DOASTREAM_TOKEN hides it from `ps`.")] = None
    follow: Annotated[list[str] | None, _flag("The link of a pair to follow. Repeat it for each.", "ADDRESS")] = None


Check = Annotated[bool, Option("--check", help="Only ask the running one, and exit with 0 if it is ready.")]


@with_option_groups
def serve(
    array: StreamOptions, ingest: IngestFlags, worker: WorkerFlags, api: ApiFlags, pair: PairFlags, shared: SharedFlags
) -> None:
    """Run ingest, the worker and the API, and restart any that fails.

    Each flag can also be a key of the --config file (state_dir) or a variable (DOASTREAM_STATE_DIR).
    """
    from doastream.service.runtime.start import log_as
    from doastream.service.runtime.supervisor import Supervisor

    settings = _load(array, ingest, worker, api, pair, shared)
    log_as("serve")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Supervisor(settings):
        lines = [
            "doastream is ready.",
            f"  blocks in      {settings.ingest}",
            f"  estimates out  {settings.publish}",
            f"  page and REST  {settings.url}/  (routes at /docs)",
            f"  state          {settings.state_folder or 'not saved'}",
        ]
        if settings.pipeline.defaults.spacing_assumed:
            lines.append("  spacing        0.5 wavelengths is assumed unless a stream states it; see --spacing")
        print("\n".join(lines), flush=True)
        threading.Event().wait()


@with_option_groups
def ingest(own: IngestFlags, pair: PairFlags, shared: SharedFlags, check: Check = False) -> None:
    """Run only ingest, which reduces blocks of samples to hops."""
    _run("ingest", _load(own, pair, shared), check)


@with_option_groups
def worker(array: StreamOptions, own: WorkerFlags, pair: PairFlags, shared: SharedFlags, check: Check = False) -> None:
    """Run only the worker, which turns hops into estimates."""
    _run("worker", _load(array, own, pair, shared), check)


@with_option_groups
def api(own: ApiFlags, shared: SharedFlags) -> None:
    """Run only the API, which can follow many workers."""
    _run("api", _load(own, shared))


def _load(*groups: Any) -> "ServiceSettings":
    from doastream.service.settings import load_settings

    return load_settings(**{name: value for group in groups for name, value in asdict(group).items() if value != []})


def _run(process: str, settings: "ServiceSettings", check: bool = False) -> None:
    if check:
        from doastream.service.runtime.start import probe

        probe(process, settings)
    else:
        from doastream.service.runtime.start import run_process

        run_process(process, settings)


def keygen(
    folder: Annotated[Path, Argument(help="Where to write them.")] = Path("keys"),
    client: Annotated[str, Option(help="The client's name. Run again with another to add a client.")] = "client",
) -> None:
    """Make the keys that let ZeroMQ cross a network safely."""
    from doastream.service.keys import generate

    service_folder, client_folder = generate(folder, client)
    print(f"Give the service:                 --keys {service_folder}")
    print(f"Give each sender and subscriber:  --keys {client_folder}")
    print("Both folders hold a secret key. Copy them only over a safe channel.")
