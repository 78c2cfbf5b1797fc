"""Moves a message's frames through a socket.

pyzmq's own multipart calls do arithmetic on enums for every frame, which costs more than sending it.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import zmq

Socket: TypeAlias = "zmq.Socket[bytes]"

READABLE, WRITABLE = int(zmq.POLLIN), int(zmq.POLLOUT)
_MORE, _AT_ONCE = int(zmq.SNDMORE), int(zmq.DONTWAIT)


def send(socket: Socket, frames: Sequence[Any], *, block: bool = True, copy: bool = True) -> bool:
    """Return whether the message went. It goes whole or not at all, and waits no longer than the socket's timeout."""
    flags = 0 if block else _AT_ONCE
    try:
        for frame in frames[:-1]:
            socket.send(frame, flags | _MORE, copy)
        socket.send(frames[-1], flags, copy)
    except zmq.Again:
        return False
    return True


def receive(socket: Socket) -> list[zmq.Frame]:
    """Wait for a message, and return its frames without copying them."""
    frames = [socket.recv(0, copy=False)]
    while frames[-1].more:
        frames.append(socket.recv(0, copy=False))
    return frames


def wait(socket: Socket, timeout_s: float) -> bool:
    """Return whether a message came in time."""
    return bool(zmq.zmq_poll([(socket, READABLE)], round(1000 * timeout_s)))


def can(socket: Socket, event: int) -> bool:
    """Tell whether a socket is READABLE or WRITABLE, without the cost of a poll."""
    return bool(cast(int, socket.get(zmq.EVENTS)) & event)
