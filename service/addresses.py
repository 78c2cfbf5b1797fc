"""Where the service listens. The command line imports this module, so it needs only the standard library."""

import ipaddress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from urllib.parse import urlsplit

INGEST = "tcp://127.0.0.1:5555"
PUBLISH = "tcp://127.0.0.1:5556"
HTTP = "127.0.0.1:8000"

EVERY_INTERFACE = {"*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}  # Each with the way to reach it from here.


def split_address(address: str) -> tuple[str, int]:
    """Return the host and port of `HOST:PORT` or `tcp://HOST:PORT`."""
    try:
        parts = urlsplit("//" + address.removeprefix("tcp://"))
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError(f"expected a host and a port from 1 to 65535, such as 127.0.0.1:8000, got {address!r}")


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def reachable(address: str) -> str:
    """Return the address by which this machine reaches a socket that is bound to `address`."""
    if address.startswith("ipc://"):
        return address
    host, port = split_address(address)
    return ("tcp://" if address.startswith("tcp://") else "") + join_address(EVERY_INTERFACE.get(host, host), port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Inner(IntEnum):
    """The sockets that join the processes, each with its offset from a link's first port."""

    INGEST_CONTROL = 0
    WORKER_CONTROL = 1
    ESTIMATES = 2
    HOPS = 3
    TAP = 4


CONTROLS = {"ingest": Inner.INGEST_CONTROL, "worker": Inner.WORKER_CONTROL}


@dataclass(frozen=True)
class Link:
    """One address for all the inner sockets of an ingest and its worker: `ipc://FOLDER` or `tcp://HOST:FIRST_PORT`."""

    address: str

    @property
    def folder(self) -> Path | None:
        return Path(self.address.removeprefix("ipc://")) if self.address.startswith("ipc://") else None

    def endpoint(self, socket: Inner) -> str:
        if self.folder:
            return f"ipc://{self.folder / socket.name.lower()}"
        host, port = split_address(self.address)
        return f"tcp://{join_address(host, port + socket)}"
