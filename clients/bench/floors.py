"""The least that any Python program could do in the service's place. Each runs in a process of its own."""

import socket
from multiprocessing.connection import Connection

import numpy as np
import uvicorn
import zmq
from fastapi import FastAPI
from scipy.linalg.blas import cherk
from threadpoolctl import threadpool_limits

from doastream.dsp.array import Complex64
from doastream.service.multipart import Socket, receive, send


def bare_ingest(parent: Connection, elements: int) -> None:
    """Report an endpoint. Then, for each count that the parent sends, receive and reduce that many blocks."""
    with zmq.Context() as context, context.socket(zmq.PULL) as inbox, threadpool_limits(1):
        inbox.rcvhwm = 16
        parent.send(f"tcp://127.0.0.1:{inbox.bind_to_random_port('tcp://127.0.0.1')}")
        for blocks in iter(parent.recv, None):
            for _ in range(blocks):
                _next_scatter(inbox, elements)
            parent.send(blocks)


def bare_reducer(parent: Connection, elements: int, link: str) -> None:
    """Report an endpoint, and pass each block's Σ x xᴴ down the link."""
    with zmq.Context() as context, context.socket(zmq.PULL) as inbox, context.socket(zmq.PUSH) as outbox:
        outbox.connect(link)
        parent.send(f"tcp://127.0.0.1:{inbox.bind_to_random_port('tcp://127.0.0.1')}")
        with threadpool_limits(1):
            while True:
                send(outbox, [_next_scatter(inbox, elements).T])


def bare_publisher(parent: Connection, link: str, frames: list[bytes]) -> None:
    """Report an endpoint, and publish the same frames there for whatever comes down the link."""
    with zmq.Context() as context, context.socket(zmq.PULL) as inbox, context.socket(zmq.PUB) as outbox:
        inbox.bind(link)
        parent.send(f"tcp://127.0.0.1:{outbox.bind_to_random_port('tcp://127.0.0.1')}")
        while inbox.recv():
            send(outbox, frames)


def _next_scatter(inbox: Socket, elements: int) -> Complex64:
    samples = np.frombuffer(receive(inbox)[-1].buffer, np.complex64)
    scatter: Complex64 = cherk(1.0, samples.reshape(-1, elements).T)
    return scatter


def constant_api(parent: Connection) -> None:
    """Report an address, and serve a FastAPI route there that returns a constant."""
    app = FastAPI()

    @app.get("/")
    async def constant() -> dict[str, int]:
        return {"v": 1}

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        parent.send(f"127.0.0.1:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False)).run([listener])
