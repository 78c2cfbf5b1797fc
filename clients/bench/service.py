"""The running service from outside: ingest, delay, HTTP and memory."""

import itertools
import re
import socket
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection

import numpy as np

from doastream.clients.bench.children import PATIENCE_S, Service, child, private_service
from doastream.clients.bench.delay import delay
from doastream.clients.bench.floors import bare_ingest, constant_api
from doastream.clients.bench.load import BLOCK_SNAPSHOTS, SCENE, radio_blocks
from doastream.clients.bench.report import Row, Section, at_least, at_most
from doastream.clients.sender import Sender
from doastream.service.addresses import split_address
from doastream.service.messages.block import Block


def running_service(quick: bool) -> Iterator[Section]:
    with private_service() as service:
        rows = [
            *delay(service, blocks=10 if quick else 100, rounds=1 if quick else 5),
            *ingest(service, blocks=50 if quick else 3000, rounds=1 if quick else 5),
            http_under_load(service, seconds=0.2 if quick else 1.0, rounds=1 if quick else 5),
        ]
    yield Section("The service, at 64 elements", rows)


def ingest(service: Service, blocks: int, rounds: int) -> Iterator[Row]:
    floats, integers, bare_blocks = radio_blocks("cf32"), radio_blocks("ci16", "ci16_le"), radio_blocks("bare")
    seconds, memory_mb = [], []
    with child(bare_ingest, SCENE.elements) as bare, Sender(bare.recv()) as to_bare, Sender(service.ingest) as sender:
        for _ in range(rounds + 1):
            bare.send(blocks)
            start = time.perf_counter()
            for block in itertools.islice(bare_blocks, blocks):
                to_bare.send_block(block)
            bare.recv()
            bare_s = time.perf_counter() - start
            seconds.append([bare_s, *(_lossless_s(service, sender, each, blocks) for each in (floats, integers))])
            memory_mb.append(service.memory_mb())
    bare_rates, float_rates, integer_rates = blocks * BLOCK_SNAPSHOTS / 1e6 / np.array(seconds[1:]).T
    for work, ours, theirs, target in (
        ("Lossless ingest of cf32_le, over a bare loop's", float_rates, bare_rates, 0.7),
        ("Lossless ingest of ci16_le, over cf32_le's", integer_rates, float_rates, 1),
    ):
        measured = f"{np.median(ours):.2f} and {np.median(theirs):.2f} MS/s"
        yield {"Work": work, "Measured": measured} | at_least(float(np.median(ours / theirs)), target)
    work = f"Memory after {2 * rounds * blocks:,} more blocks, over that before"
    measured = f"{memory_mb[-1]:.0f} and {memory_mb[0]:.0f} MB"
    yield {"Work": work, "Measured": measured} | at_most(memory_mb[-1] / memory_mb[0], 1.1, "×")


def _lossless_s(service: Service, sender: Sender, stream: Iterator[Block], blocks: int) -> float:
    """Return the time until the service has counted every snapshot as received."""
    start = time.perf_counter()
    for block in itertools.islice(stream, blocks):
        sender.send_block(block)
    while time.perf_counter() - start < PATIENCE_S:
        counters = service.client.get("/v1/status").json()["streams"].get(block.stream, {})
        if counters.get("snapshots_received") == block.header.sample_index + block.snapshots:
            return time.perf_counter() - start
        time.sleep(0.002)
    raise OSError(f"the service did not count every snapshot that the benchmark sent: {counters}")


def http_under_load(service: Service, seconds: float, rounds: int) -> Row:
    with child(constant_api) as constant, child(_flood, service.ingest, "load") as flood:
        routes = ((service.http, "/v1/streams/load/doa"), (constant.recv(), "/"))
        flood.recv()
        deadline = time.monotonic() + PATIENCE_S
        while not service.client.get(routes[0][1]).is_success and time.monotonic() < deadline:
            time.sleep(0.05)
        rates = [[_requests_per_s(address, path, seconds) for address, path in routes] for _ in range(rounds + 1)]
    ours, theirs = np.array(rates[1:]).T
    measured = f"{np.median(ours):,.0f} and {np.median(theirs):,.0f} requests/s"
    work = "GET /doa under a full-rate stream, over a constant route"
    return {"Work": work, "Measured": measured} | at_least(float(np.median(ours / theirs)), 0.5)


def _flood(parent: Connection, endpoint: str, stream: str) -> None:
    with Sender(endpoint) as sender:
        parent.send("connected")
        for block in radio_blocks(stream):
            sender.send_block(block)


def _requests_per_s(address: str, path: str, seconds: float) -> float:
    """Ask over one connection. An HTTP library would cost more than either server, and hide their difference."""
    request, answered = f"GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n".encode(), 0
    with socket.create_connection(split_address(address), PATIENCE_S) as link, link.makefile("rb") as replies:
        start = time.perf_counter()
        while (elapsed_s := time.perf_counter() - start) < seconds:
            link.sendall(request)
            head = b"".join(itertools.takewhile(lambda line: line != b"\r\n", replies))
            if not (length := re.match(rb"HTTP/1.1 200.*content-length: (\d+)", head, re.DOTALL | re.IGNORECASE)):
                raise OSError(f"GET {path} failed during the benchmark: {head[:40]!r}")
            replies.read(int(length[1]))
            answered += 1
    return answered / elapsed_s
