"""CURVE keys, which encrypt the ZeroMQ sockets and decide who may connect to them.

The service's folder holds its own key pair and the public key of each client that it admits. A client's folder holds
its own key pair and the service's public key.
"""

import shutil
from pathlib import Path

import zmq
from zmq.auth import create_certificates, load_certificate, load_certificates

CLIENT_DOMAIN = "clients"
INNER_DOMAIN = "inner"


def generate(folder: Path, client: str = "client") -> tuple[Path, Path]:
    """Write keys for one more client, and for the service unless it has some. Return the two folders."""
    service_folder, client_folder = folder / "service", folder / client
    if not client.isascii() or not client.replace("-", "_").isidentifier() or client == "service":
        raise ValueError(f"a client's name has letters, digits, '_' and '-', and is not 'service'; got {client!r}")
    if client_folder.exists():
        raise FileExistsError(f"{client_folder} exists; remove it, or name another client with --client")
    folder.mkdir(parents=True, exist_ok=True)
    if not service_folder.exists():
        _create_pair(service_folder, "service")
        (service_folder / "clients").mkdir()
    _create_pair(client_folder, "client")
    shutil.copy(client_folder / "client.key", service_folder / "clients" / f"{client}.key")
    shutil.copy(service_folder / "service.key", client_folder)
    return service_folder, client_folder


def _create_pair(folder: Path, name: str) -> None:
    folder.mkdir(mode=0o700)
    _, secret = create_certificates(folder, name)
    Path(secret).chmod(0o600)


def _read_pair(folder: Path, name: str) -> tuple[bytes, bytes]:
    path = folder / f"{name}.key_secret"
    if path.is_file():
        public, secret = load_certificate(path)
        if secret and len(public) == len(secret) == 40:
            return public, secret
    raise ValueError(f"{path} is missing or damaged; --keys takes the {name}'s folder that `doastream keygen` wrote")


def use_client_keys(socket: "zmq.Socket[bytes]", endpoint: str, keys: Path | None) -> None:
    """Make a client's socket prove who it is. Call this before `connect`. An ipc:// socket needs no keys."""
    if keys and endpoint.startswith("tcp://"):
        socket.curve_publickey, socket.curve_secretkey = _read_pair(keys, "client")
        socket.curve_serverkey = load_certificate(keys / "service.key")[0]


class ServiceKeys:
    """The service's key pair, and the check that ZeroMQ's authenticator makes of each peer."""

    def __init__(self, folder: Path) -> None:
        self.public, self.secret = _read_pair(folder, "service")
        self._clients = folder / "clients"

    def callback(self, domain: str, key: bytes) -> bool:
        """Admit a peer. Only the service's own processes reach the inner sockets, which can change its settings."""
        # The folder is read each time, so that adding or removing a client needs no restart.
        return key == self.public or (
            domain == CLIENT_DOMAIN and self._clients.is_dir() and key in load_certificates(self._clients)
        )
