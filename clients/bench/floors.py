"""The least that any Python program could do in the service's place. Each runs in a process of its own."""

import socket
from multiprocessing.connection import Connection

import numpy as np
import uvicorn
import zmq
from fastapi import FastAPI
from scipy.linalg.blas import cherk
from threadpoolctl import threadpool_limits


def bare_ingest(parent: Connection, elements: int) -> None:
    """Report an endpoint. Then, for each count that the parent sends, receive and reduce that many blocks."""
    with zmq.Context() as context, context.socket(zmq.PULL) as inbox, threadpool_limits(1):
        inbox.rcvhwm = 16
        parent.send(f"tcp://127.0.0.1:{inbox.bind_to_random_port('tcp://127.0.0.1')}")
        for blocks in iter(parent.recv, None):
            for _ in range(blocks):
                *_, payload = inbox.recv_multipart(copy=False)
                cherk(1.0, np.frombuffer(payload.buffer, np.complex64).reshape(-1, elements).T)
            parent.send(blocks)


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
