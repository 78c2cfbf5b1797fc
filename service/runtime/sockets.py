"""Opens a process's ZeroMQ sockets, and refuses to open any to the network by accident."""

import fcntl
import os
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import zmq

from doastream.service.addresses import is_loopback, reachable, split_address
from doastream.service.keepalive import ZMQ_KEEPALIVE
from doastream.service.keys import CLIENT_DOMAIN, INNER_DOMAIN, ServiceKeys
from doastream.service.multipart import Socket
from doastream.service.runtime.peers import Gatekeeper, Peers
from doastream.service.settings import ServiceSettings

QUEUED_HOPS = 16  # At each end of the link. The rest wait in a backlog, which counts bytes.
DEFAULT_OPTIONS = {"linger": 0, "reconnect_ivl": 50, "maxmsgsize": 4 << 20} | ZMQ_KEEPALIVE


class Sockets:
    def __init__(self, settings: ServiceSettings) -> None:
        self._trusted_network = settings.trusted_network
        self._keys = ServiceKeys(settings.keys) if settings.keys else None
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._gatekeeper = Gatekeeper(self._context, self._keys)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._gatekeeper.stop()
        self._context.destroy()

    def key_problems(self) -> list[str]:
        return self._keys.problems() if self._keys else []

    def watch(self, socket: Socket) -> Peers:
        """Keep count of a socket's peers. Call this before `bind`."""
        self._gatekeeper.watched.append(peers := Peers(socket))
        return peers

    def open(self, kind: int, **options: Any) -> Socket:
        socket = self._context.socket(kind)
        for name, value in (DEFAULT_OPTIONS | options).items():
            setattr(socket, name, value)
        return socket

    def bind(self, socket: Socket, endpoint: str, flag: str) -> Socket:
        """Bind to the endpoint that the user set with `flag`. Clients' keys open all but those of `--link`."""
        socket.curve_server = False  # Each bind takes the options as they stand.
        # A domain also shuts out ZeroMQ's oldest protocol, for which a web page's request could pass.
        socket.zap_domain = (INNER_DOMAIN if flag == "--link" else CLIENT_DOMAIN).encode()
        if endpoint.startswith("tcp://"):
            endpoint = endpoint.replace("//localhost:", "//127.0.0.1:")  # ZeroMQ binds to addresses, not names.
            host, _ = split_address(endpoint)
            if not (is_loopback(host) or self._keys or self._trusted_network):
                raise ValueError(
                    f"{flag} {endpoint} would be open to the network: "
                    "give --keys (see `doastream keygen`), or --trusted-network"
                )
            socket.ipv6 = ":" in host
            if self._keys:
                socket.curve_secretkey, socket.curve_server = self._keys.secret, True
        try:
            socket.bind(endpoint)
        except zmq.ZMQError as error:
            reason = os.strerror(error.errno or zmq.EINVAL).lower()
            raise OSError(f"cannot listen on {endpoint} ({reason}): choose another address with {flag}") from None
        return socket

    def connect(self, socket: Socket, endpoint: str) -> Socket:
        """Connect to another process of the service."""
        if endpoint.startswith("tcp://"):
            socket.ipv6 = "[" in endpoint
            if self._keys:
                socket.curve_publickey = socket.curve_serverkey = self._keys.public
                socket.curve_secretkey = self._keys.secret
        socket.connect(reachable(endpoint))
        return socket


def claim(folder: Path | None, process: str) -> None:
    """Take this process's place in a link's folder until it exits. ZeroMQ would let a second one steal its sockets."""
    if not folder:
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.lstat().st_uid != os.getuid() or folder.stat().st_mode & 0o002:
        raise PermissionError(f"other users can write to {folder}: give --link a folder that is yours alone")
    try:
        fcntl.flock(os.open(folder / f"{process}.lock", os.O_CREAT | os.O_WRONLY, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise OSError(f"another {process} is using {folder}: give each pair its own --link") from None
