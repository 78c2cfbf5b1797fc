"""A container's health check, for the two processes that have no HTTP port."""

import json

import zmq

from doastream.service.addresses import CONTROLS
from doastream.service.messages.control import PATIENCE_S, Verb
from doastream.service.processes.sockets import Sockets
from doastream.service.settings import ServiceSettings


def probe(process: str, settings: ServiceSettings) -> None:
    """Raise OSError unless the process says that it is ready."""
    with Sockets(settings) as sockets:
        control = sockets.open(zmq.DEALER, maxmsgsize=-1)
        sockets.connect(control, settings.own_link.endpoint(CONTROLS[process]))
        control.send_multipart([b"probe", Verb.STATUS.encode(), b"", b""])
        if not control.poll(round(1000 * PATIENCE_S)):
            raise OSError(f"no {process} answers at {settings.own_link.address}")
        if not json.loads(control.recv_multipart()[2])["ready"]:
            raise OSError(f"the {process} is compiling, or waiting for the other process of its pair")
