"""`doastream status` and `subscribe`: what a running service is doing, and its estimates."""

import json
import sys
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Annotated, Any

from typer import Exit, Option

from doastream.clients.cli.options import Http, Keys, OutputOptions, Wait, with_option_groups
from doastream.service import addresses
from doastream.service.addresses import PUBLISH

COUNTERS = {
    "received": "snapshots_received",
    "lost": "snapshots_lost",
    "estimated": "windows_estimated",
    "skipped": "windows_skipped",
}


def status(
    http: Http = addresses.HTTP,
    as_json: Annotated[bool, Option("--json", help="Print the whole status as JSON.")] = False,
) -> None:
    """Say what a running service is doing, and why it is silent if it is. Exits with 1 unless it is ready."""
    from doastream.clients.transport.http import request

    found = request("GET", http, "/v1/status")
    if as_json:
        print(json.dumps(found))
    else:
        _show(found)
    if not found["ready"]:
        raise Exit(1)


def _show(found: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)  # A rejection quotes what a sender wrote.
    console.print(f"{found['state']}: {found['advice']}", soft_wrap=True)
    if streams := found["streams"]:
        numbers = [Column(name, justify="right", overflow="fold") for name in (*COUNTERS, "sources", "age")]
        table = Table(Column("stream", overflow="fold"), Column("state", no_wrap=True), *numbers, box=None)
        for name, stream in streams.items():
            newest = ("-", "-") if stream["age_s"] is None else (str(stream["sources"]), f"{stream['age_s']:.1f} s")
            table.add_row(name, stream["state"], *(str(stream[field]) for field in COUNTERS.values()), *newest)
        console.print(table)
    for note in _notes(found):
        console.print(note, soft_wrap=True)


def _notes(found: dict[str, Any]) -> list[str]:
    notes = []
    for name, stream in found["streams"].items():
        if stream["state"] != "live" and stream["advice"] not in found["advice"]:
            notes.append(f"{name}: {stream['advice']}")
        if stream["flags"]:
            notes.append(f"{name}: flagged {', '.join(stream['flags'])}")
        if stream["spacing_assumed"]:
            notes.append(f"{name}: a spacing of 0.5 wavelengths is assumed; state it with --spacing")
    if last := found["last_rejection"]:
        counts = ", ".join(f"{count} {reason}" for reason, count in found["rejected"].items())
        notes.append(f"Rejected: {counts}. The last, {last['age_s']:.0f} s ago: {last['detail']}")
    for pair in found["pairs"]:
        notes += pair["worker"]["state_problems"] if pair["worker"] else []
        notes += [problem for name in ("ingest", "worker") if pair[name] for problem in pair[name]["key_problems"]]
    return list(dict.fromkeys(notes))


@with_option_groups
def subscribe(
    writing: OutputOptions,
    endpoint: Annotated[str, Option("--from", metavar="ENDPOINT", help="The service's publishing socket.")] = PUBLISH,
    stream: Annotated[str | None, Option(metavar="ID", help="Only this stream and its sub-bands.")] = None,
    count: Annotated[int | None, Option(min=1, metavar="N", help="Stop after this many estimates.")] = None,
    wait_s: Wait = 20.0,
    keys: Keys = None,
) -> None:
    """Print a service's estimates as they come."""
    from doastream.clients.cli.display.live import Newest, live_view
    from doastream.clients.cli.display.log import open_log
    from doastream.clients.subscriber import Subscriber

    newest = Newest()
    view = nullcontext(None) if writing.takes_stdout else live_view(lambda: newest.view(subscriber.connected))
    with (
        open_log(writing.output, writing.form) as log,
        Subscriber(endpoint, stream, wait_s=wait_s, keys=keys) as subscriber,
        view as refresh,
    ):
        print(f"Subscribed to {stream or 'all streams'} at {endpoint}. Ctrl-C stops it.", file=sys.stderr)
        connected = True
        try:
            while newest.received != count:
                if estimate := subscriber.receive(0.25):
                    log(estimate)
                    newest.add(estimate)
                if connected != subscriber.connected:  # A new service counts afresh, so no jump would show this.
                    connected = not connected
                    news = "is back" if connected else "has gone, so estimates may be missed"
                    print(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} The service {news}.", file=sys.stderr)
                if refresh:
                    refresh()
        finally:
            if newest.missed:
                print(
                    f"{newest.missed:,} windows never came; `doastream status` counts those skipped.", file=sys.stderr
                )
