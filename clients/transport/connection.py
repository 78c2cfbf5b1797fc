"""A client's ZeroMQ socket that knows whether the service is at its other end."""

import logging
import math
import socket
import time
from pathlib import Path

import zmq
from zmq.utils.monitor import recv_monitor_message

from doastream.service.addresses import split_address
from doastream.service.keepalive import ZMQ_KEEPALIVE
from doastream.service.keys import use_client_keys

WATCHED = zmq.EVENT_CONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
QUIET_WAIT_S = 1.0
DELIVERY_LIMIT_S = 120  # Longer than a service's first start, when it compiles.

log = logging.getLogger(__name__)


class Connection:
    """ZeroMQ connects in the background and never says that nobody is there, so this watches its handshakes."""

    def __init__(
        self, kind: zmq.SocketType, endpoint: str, keys: Path | None, queue_messages: int, wait_s: float
    ) -> None:
        if not endpoint.startswith(("tcp://", "ipc://")):
            raise ValueError(f"an endpoint looks like tcp://127.0.0.1:5555 or ipc://PATH, got {endpoint!r}")
        if not wait_s >= 0:
            raise ValueError(f"the time to wait is 0 or more seconds, got {wait_s}")
        self.endpoint, self._wait_s = endpoint, wait_s
        self.breaks = 0  # How often the service has gone away. `is_up` brings this up to date.
        self._connected = self._refused = False
        self._descriptor = -1
        self._context = zmq.Context()
        self.socket: zmq.Socket[bytes] = self._context.socket(kind)
        self._events = self.socket.get_monitor_socket(WATCHED)
        try:
            self.socket.hwm = queue_messages
            for name, value in ZMQ_KEEPALIVE.items():
                setattr(self.socket, name, value)
            self.socket.ipv6 = endpoint.startswith("tcp://") and ":" in split_address(endpoint)[0]
            use_client_keys(self.socket, endpoint, keys)
            self.socket.connect(endpoint)
            self.require()
        except BaseException as error:
            self.close()
            if not isinstance(error, zmq.ZMQError):
                raise
            raise ValueError(f"cannot connect to {endpoint}: {error}") from None

    def is_up(self, wait_s: float = 0.0) -> bool:
        """Say whether the service is there, giving it `wait_s` to appear."""
        deadline = time.monotonic() + wait_s
        while True:
            left_s = 0 if self._connected else max(deadline - time.monotonic(), 0)
            if self._events.poll(round(1000 * min(left_s, 1))):
                self._note(**recv_monitor_message(self._events))
            elif not left_s:
                return self._connected

    def require(self) -> None:
        """Raise ConnectionError, with the likely cause, unless the service is there or appears in time."""
        if self.is_up(min(self._wait_s, QUIET_WAIT_S)):
            return
        if self._wait_s > QUIET_WAIT_S:
            limit = f" up to {self._wait_s:g} s" if math.isfinite(self._wait_s) else ""
            log.warning("Waiting%s: %s.", limit, self._trouble())
            if self.is_up(self._wait_s - QUIET_WAIT_S):
                return
        raise ConnectionError(self._trouble())

    def close(self) -> None:
        """Close at once, dropping whatever is still queued."""
        if not self.socket.closed:
            self.socket.disable_monitor()
        self._context.destroy(linger=0)

    def deliver_and_close(self) -> None:
        """Close once the service has read all that was sent, or raise ConnectionError.

        ZeroMQ's own close ends when the kernel has the data, and a busy ipc:// peer then drops what it has not read.
        So hold the connection open, close only our half, and wait for the peer to close its own.
        """
        try:
            self.require()
            # The family is only a label here: closing and reading work alike on TCP and Unix sockets.
            with socket.fromfd(self._descriptor, socket.AF_INET, socket.SOCK_STREAM) as held:
                deadline = time.monotonic() + DELIVERY_LIMIT_S
                self.socket.disable_monitor()
                self._context.destroy(linger=1000 * DELIVERY_LIMIT_S)
                if time.monotonic() >= deadline:
                    raise TimeoutError
                held.settimeout(DELIVERY_LIMIT_S)
                held.shutdown(socket.SHUT_WR)
                while held.recv(4096):
                    pass
        except TimeoutError as error:
            late = f"the service at {self.endpoint} did not take the last blocks within {DELIVERY_LIMIT_S} s"
            raise ConnectionError(f"{late}; see `doastream status`") from error
        except OSError as error:
            raise ConnectionError(f"the service at {self.endpoint} stopped before it took the last blocks") from error

    def _trouble(self) -> str:
        if self._refused:
            return (
                f"{self.endpoint} answers but refuses this client; check that it is the right one of the service's "
                "ports, and that both sides use the same keys (--keys)"
            )
        return f"no service at {self.endpoint}; start one with `doastream serve`, or check the address"

    def _note(self, event: int, value: int, endpoint: bytes) -> None:
        if event == zmq.EVENT_CONNECTED:
            self._descriptor = int(value)
        else:
            self.breaks += event == zmq.EVENT_DISCONNECTED and self._connected
            self._refused = event == zmq.EVENT_DISCONNECTED and not self._connected
            self._connected = event == zmq.EVENT_HANDSHAKE_SUCCEEDED
