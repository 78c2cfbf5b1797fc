"""How commands reach a running service, and send to it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from doastream.service.addresses import INGEST

if TYPE_CHECKING:
    from doastream.clients.sender import Sender

Http = Annotated[str, Option(envvar="DOASTREAM_HTTP", metavar="HOST:PORT", help="The service's address.")]
Keys = Annotated[
    Path | None, Option(metavar="DIR", envvar="DOASTREAM_KEYS", help="The client's folder from `doastream keygen`.")
]
Wait = Annotated[float, Option("--wait", min=0, metavar="SECONDS", help="How long to wait for an absent service.")]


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
