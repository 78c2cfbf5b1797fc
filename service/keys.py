"""CURVE keys, which encrypt the ZeroMQ sockets and decide who may connect to them.

The service's folder holds its own key pair and the public key of each client that it admits. A client's folder holds
its own key pair and the service's public key.
"""

import logging
import shutil
from pathlib import Path

import zmq
from zmq.auth import create_certificates, load_certificate
from zmq.utils.z85 import Z85CHARS

log = logging.getLogger(__name__)

CLIENT_DOMAIN = "clients"
INNER_DOMAIN = "inner"
KEY_CHARACTERS = 40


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
    _read_own(service_folder, "service.key", "service")  # Or the client would be given a damaged copy.
    (service_folder / "clients").mkdir(exist_ok=True)
    _create_pair(client_folder, "client")
    shutil.copy(client_folder / "client.key", service_folder / "clients" / f"{client}.key")
    shutil.copy(service_folder / "service.key", client_folder)
    return service_folder, client_folder


def _create_pair(folder: Path, name: str) -> None:
    folder.mkdir(mode=0o700)
    _, secret = create_certificates(folder, name)
    Path(secret).chmod(0o600)


def _read_key_file(path: Path) -> tuple[bytes, bytes | None]:
    """Return the public key, and the secret one if the file has it. Raise ValueError if there is no whole key."""
    try:
        public, secret = load_certificate(path) if path.is_file() else (b"", None)
    except OSError as error:
        raise ValueError(f"{path} cannot be read ({error.strerror})") from None
    except (ValueError, IndexError):
        public, secret = b"", None
    if not all(len(key) == KEY_CHARACTERS and set(key) <= set(Z85CHARS) for key in (public, secret or public)):
        raise ValueError(f"{path} is missing or damaged")
    return public, secret


def _read_own(folder: Path, file: str, owner: str) -> tuple[bytes, bytes]:
    """Read a file of the service's or a client's folder. The secret key is empty if the file is a public one."""
    try:
        public, secret = _read_key_file(folder / file)
        if file.endswith("_secret") and not secret:
            raise ValueError(f"{folder / file} holds no secret key")
    except ValueError as error:
        raise ValueError(f"{error}; --keys takes the {owner}'s folder that `doastream keygen` wrote") from None
    return public, secret or b""


def use_client_keys(socket: "zmq.Socket[bytes]", endpoint: str, keys: Path | None) -> None:
    """Make a client's socket prove who it is. Call this before `connect`. An ipc:// socket needs no keys."""
    if keys and endpoint.startswith("tcp://"):
        socket.curve_publickey, socket.curve_secretkey = _read_own(keys, "client.key_secret", "client")
        socket.curve_serverkey = _read_own(keys, "service.key", "client")[0]


class ServiceKeys:
    """The service's key pair, and the clients that it admits."""

    def __init__(self, folder: Path) -> None:
        self.public, self.secret = _read_own(folder, "service.key_secret", "service")
        self._clients = folder / "clients"
        self._problems: list[str] = []

    def admits(self, domain: str, key: bytes) -> bool:
        """Only the service's own processes reach the inner sockets, which can change its settings."""
        return key == self.public or (domain == CLIENT_DOMAIN and key in self._read_clients())

    def problems(self) -> list[str]:
        """Name each client's file that holds no key."""
        self._read_clients()
        return self._problems

    def _read_clients(self) -> set[bytes]:
        """The folder is read each time, so that adding, mending or removing a client needs no restart."""
        keys, problems = set(), []
        for path in sorted(self._clients.glob("*.key")):
            try:
                keys.add(_read_key_file(path)[0])
            except ValueError as error:
                problems.append(f"{error}, so it admits no client: copy that client's client.key over it, or remove it")
        for problem in set(problems) - set(self._problems):
            log.warning("%s", problem)
        self._problems = problems
        return keys
