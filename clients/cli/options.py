"""Flags that several commands share: how to reach a service, how to send to it, and where estimates are written."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from doastream.service.addresses import INGEST

if TYPE_CHECKING:
    from doastream.clients.sender import Sender

Http = Annotated[str, Option(envvar="DOASTREAM_HTTP", metavar="HOST:PORT", help="The service's address.")]
Keys = Annotated[
    Path | None, Option(metavar="DIR", envvar="DOASTREAM_KEYS", help="The client's folder from `doastream keygen`.")
]
Wait = Annotated[float, Option("--wait", min=0, metavar="SECONDS", help="How long to wait for an absent service.")]
FORMS = {".csv": "csv", ".jsonl": "json", ".ndjson": "json", ".json": "json"}


@dataclass(frozen=True)
class SendOptions:
    to: Annotated[str, Option(metavar="ENDPOINT", help="The service's ingest socket.")] = INGEST
    speed: Annotated[float, Option(metavar="X", help="Times the radio's pace; 0 is as fast as it is taken.")] = 1.0
    wait_s: Wait = 20.0
    keys: Keys = None
    reduce: Annotated[bool, Option("--reduce", help="Send one covariance for each hop in place of samples.")] = False
    threads: Annotated[int, Option(min=1, max=256, metavar="N", help="With --reduce: threads to do it on.")] = 1
    hop: Annotated[int | None, Option(metavar="N", help="With --reduce: the service's hop, in snapshots.")] = None
    config: Annotated[
        Path | None, Option(metavar="FILE", help="With --reduce: the service's TOML file, for gates and sub-bands.")
    ] = None

    def __post_init__(self) -> None:
        if not (self.speed == 0 or 1e-6 <= self.speed < math.inf):
            raise ValueError(f"--speed is a positive number, or 0 for as fast as possible; got {self.speed:g}")
        if not self.reduce and (self.hop is not None or self.config):
            raise ValueError("--hop and --config need --reduce; without it, give them to `doastream serve`")

    def sender(self, stream: str) -> "Sender":
        from threadpoolctl import threadpool_limits

        from doastream.clients.sender import Sender

        settings = None
        if self.reduce:
            from doastream.service.settings import load_settings

            settings = load_settings(self.config, hop=self.hop).pipeline
        sender = Sender(
            self.to, stream, wait_s=self.wait_s, keys=self.keys, reduce=settings, threads=self.threads, lossless=True
        )
        threadpool_limits(1)  # Now that BLAS is loaded. Its threads would only spin on matrices this small.
        return sender


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as flags, and hand the command the filled dataclass."""
    flags: list[inspect.Parameter] = []
    groups: dict[str, type] = {}
    for parameter in inspect.signature(command, eval_str=True).parameters.values():
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            flags += inspect.signature(parameter.annotation, eval_str=True).parameters.values()
        else:
            flags.append(parameter)

    @functools.wraps(command)
    def grouped(**given: Any) -> None:
        filled = {
            name: group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group) if field.init})
            for name, group in groups.items()
        }
        command(**given, **filled)

    grouped.__signature__ = inspect.Signature([flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags])  # type: ignore[attr-defined]
    grouped.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return grouped


@dataclass(frozen=True)
class OutputOptions:
    json: Annotated[bool, Option("--json", help="Write JSON Lines: one estimate on each line.")] = False
    csv: Annotated[bool, Option("--csv", help="Write CSV: one row for each source of each window.")] = False
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write to a new .csv or .jsonl file.")
    ] = None

    def __post_init__(self) -> None:
        if self.json and self.csv:
            raise ValueError("give --json or --csv, not both")
        if self.output and not self.form:
            raise ValueError(f"end the name {self.output} with .csv or .jsonl, or add --csv or --json")

    @property
    def form(self) -> str | None:
        if self.json or self.csv:
            return "json" if self.json else "csv"
        return FORMS.get(self.output.suffix.lower()) if self.output else None

    @property
    def takes_stdout(self) -> bool:
        return self.output is None and self.form is not None
