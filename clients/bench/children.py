"""The processes that the benchmark starts: a private service, and its rivals."""

import contextlib
import multiprocessing
import os
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import httpx
import psutil

from doastream.clients.bench.load import SCENE
from doastream.clients.sender import Sender
from doastream.clients.subscriber import Subscriber
from doastream.dsp.simulation import Simulator

COMMAND = (sys.executable, "-P", "-m", "doastream.clients")
PATIENCE_S = 300.0


@dataclass(frozen=True)
class Service:
    process: psutil.Process
    ingest: str
    publish: str
    http: str
    client: httpx.Client
    first_estimate_s: float  # From the start of `doastream serve`.

    def memory_mb(self) -> float:
        family = [self.process, *self.process.children(recursive=True)]
        return float(sum(each.memory_info().rss for each in family)) / 1e6


def default_environment(**extra: str) -> dict[str, str]:
    """Return the environment without the user's settings for their own service."""
    return {name: value for name, value in os.environ.items() if not name.upper().startswith("DOASTREAM_")} | extra


@contextlib.contextmanager
def private_service(**environment: str) -> Iterator[Service]:
    """Run `doastream serve` with its defaults on free loopback ports, and give it once it has answered a block."""
    with contextlib.ExitStack() as probes:
        ports = [probes.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    ingest, publish, http = f"tcp://127.0.0.1:{ports[0]}", f"tcp://127.0.0.1:{ports[1]}", f"127.0.0.1:{ports[2]}"
    simulator = Simulator(SCENE)
    with (
        tempfile.TemporaryDirectory() as state,
        tempfile.TemporaryFile("w+") as log,
        httpx.Client(base_url=f"http://{http}", trust_env=False, timeout=PATIENCE_S) as client,
    ):
        command = [*COMMAND, "serve", "--ingest", ingest, "--publish", publish, "--http", http, "--state-dir", state]
        start = time.perf_counter()
        with psutil.Popen(command, stdout=log, stderr=log, env=default_environment(**environment)) as process:
            try:
                while not _is_ready(client):
                    if process.poll() is not None or time.perf_counter() - start > PATIENCE_S:
                        log.seek(0)
                        raise OSError(f"the benchmark's service did not start: {log.read()[-500:]}")
                    time.sleep(0.02)
                with Subscriber(publish) as subscriber, Sender(ingest, "first") as sender:
                    while not subscriber.receive(0.01):
                        if time.perf_counter() - start > PATIENCE_S:
                            raise OSError("the benchmark's service started, but gave no estimate")
                        sender.send(simulator.read(256))
                    first_estimate_s = time.perf_counter() - start
                yield Service(process, ingest, publish, http, client, first_estimate_s)
            finally:
                if process.poll() is None:
                    process.terminate()


def _is_ready(client: httpx.Client) -> bool:
    with contextlib.suppress(httpx.TransportError):
        return client.get("/readyz").is_success
    return False


@contextlib.contextmanager
def child(target: Callable[..., None], *arguments: Any) -> Iterator[Connection]:
    """Run `target(parent, *arguments)` in a new process, and give our end of the pipe to it."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=target, args=(theirs, *arguments), daemon=True)
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        process.kill()
        process.join()
        ours.close()
