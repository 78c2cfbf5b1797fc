"""`doastream status`."""

import json
from typing import Annotated, Any

import typer

from doastream.clients.commands.send_options import Http
from doastream.service import addresses

COUNTERS = {
    "received": "snapshots_received",
    "lost": "snapshots_lost",
    "estimated": "windows_estimated",
    "skipped": "windows_skipped",
}


def status(
    http: Http = addresses.HTTP,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole status as JSON.")] = False,
) -> None:
    """Say what a running service is doing, and why it is silent if it is. Exits with 1 unless it is ready."""
    from doastream.clients.http import request

    found = request("GET", http, "/v1/status")
    if as_json:
        print(json.dumps(found))
    else:
        _show(found)
    if not found["ready"]:
        raise typer.Exit(1)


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
