"""`doastream serve`, the three commands that each run one of its processes, and `keygen`."""

import contextlib
import signal
import threading
from dataclasses import asdict, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from typer import Argument, Option

from doastream.clients.cli.options import with_option_groups
from doastream.clients.cli.stream_options import StreamOptions
from doastream.service import process_settings

if TYPE_CHECKING:
    from doastream.service.settings import ServiceSettings


def _flags_for(settings: type, *more: tuple[str, object, None]) -> Any:
    """Return a group of flags that are None unless given, so that a variable or the file can stand in for each."""
    flags = list(more)
    for name, declared in settings.__annotations__.items():
        kind, *_, (text, metavar) = get_args(declared)
        if default := getattr(settings, name):
            text += f"  [default: {'yes' if default is True else default}]"
        kind = list[str] if get_origin(kind) is tuple else kind
        flags.append((name, Annotated[kind | None, Option(help=text, metavar=metavar, show_default=False)], None))
    return make_dataclass(settings.__name__, flags)


Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of these settings and each stream's.")]
SharedFlags: Any = _flags_for(process_settings.SharedSettings, ("config", Config, None))
PairFlags: Any = _flags_for(process_settings.PairSettings)
IngestFlags: Any = _flags_for(process_settings.IngestSettings)
WorkerFlags: Any = _flags_for(process_settings.WorkerSettings)
ApiFlags: Any = _flags_for(process_settings.ApiSettings)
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
