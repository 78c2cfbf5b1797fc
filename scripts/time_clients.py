"""Time the commands that relay a live stream, each beside a bare loop that only moves the same bytes.

Each figure is processor time, all threads included, for the same load. Run it from the top of the checkout:
`python -m scripts.time_clients`.
"""

import contextlib
import itertools
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import zmq

from doastream.service.api.openapi import ESTIMATE
from tests.clients import soapy_stand_in
from tests.clients.captures import kraken_frame, scene
from tests.running import block_frames, eventually, free_port, running, started

ROUNDS = 3
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
BARE_RELAY = """
inbox, outbox = context.socket(zmq.PULL), context.socket(zmq.PUSH)
inbox.connect(argv[1]), outbox.connect(argv[2])
while True:
    outbox.send_multipart([b"s", b"{}", inbox.recv(copy=False)], copy=False)
"""
BARE_DOWNLOAD = """
server, outbox = socket.create_connection(("127.0.0.1", int(argv[1]))), context.socket(zmq.PUSH)
outbox.connect(argv[2])
frames, size = server.makefile("rb"), int(argv[3])
while True:
    outbox.send_multipart([b"s", b"{}", memoryview(frames.read(size))[1024:]], copy=False)
"""
BARE_LOG = """
inbox, file = context.socket(zmq.SUB), open(argv[2], "wb", buffering=0)
inbox.connect(argv[1]), inbox.subscribe(b"")
while True:
    file.write(inbox.recv_multipart(copy=False)[-1])
"""


@contextlib.contextmanager
def bare(loop, *arguments):
    code = f"import socket, zmq; from sys import argv; context = zmq.Context(){loop}"
    with subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)]) as process:
        yield process
        process.kill()


def processor_s(processes, load):
    """Return each process's least time for the load, which first runs once to let them start."""
    watched, times = [psutil.Process(process.pid) for process in processes], []
    for _ in range(ROUNDS + 1):
        load()
        times.append([sum(each.cpu_times()[:2]) for each in watched])
    return np.diff(times, axis=0).min(axis=0)


def report(name, ours_s, floor_s, count, unit):
    print(f"| {name} | {count / ours_s:,.0f} {unit} | {ours_s / floor_s:.1f} |", flush=True)


def bound(context, kind):
    opened = context.socket(kind)
    opened.linger = 0
    return opened, f"tcp://127.0.0.1:{opened.bind_to_random_port('tcp://127.0.0.1')}"


def through(sink, size_bytes, feed):
    """Feed a bridge, and wait until this many bytes of samples have come out."""
    (feeder := threading.Thread(target=feed)).start()
    while size_bytes > 0:
        size_bytes -= len(sink.recv_multipart(copy=False)[2])
    feeder.join()


def gnuradio(context, elements, snapshots):
    payload = scene(elements, snapshots).T.tobytes()
    messages, seconds = (1 << 30) // len(payload), []
    for ours in True, False:
        (radio, source), (sink, target) = bound(context, zmq.PUSH), bound(context, zmq.PULL)
        offsets = itertools.count(0, snapshots)

        def feed(radio=radio, offsets=offsets):
            for offset in itertools.islice(offsets, messages):
                radio.send(struct.pack("<HBQQ", 0x5FF0, 1, offset, 0) + payload)

        command = "bridge", "gnuradio", source, "--push", "--elements", elements, "--to", target
        with started(*command, **QUIET) if ours else bare(BARE_RELAY, source, target) as process:
            seconds += [*processor_s([process], partial(through, sink, messages * len(payload), feed))]
    report(f"`bridge gnuradio`, {elements} elements in {len(payload) >> 10} kB", *seconds, 1074, "MB/s")


def kraken(context):
    samples, frames, seconds = scene(5, 1 << 18), 50, []
    frame, load = kraken_frame(samples, 0), b"".join(kraken_frame(samples, number) for number in range(frames))
    for ours in True, False:
        (sink, target), port = bound(context, zmq.PULL), free_port()
        command = "bridge", "kraken", "127.0.0.1", "--port", port, "--to", target
        with (
            socket.create_server(("127.0.0.1", port)) as server,
            started(*command, **QUIET) if ours else bare(BARE_DOWNLOAD, port, target, len(frame)) as process,
            server.accept()[0] as link,
        ):
            feed = partial(link.sendall, load)
            seconds += [*processor_s([process], partial(through, sink, frames * (len(frame) - 1024), feed))]
    report("`bridge kraken`", *seconds, frames * len(frame) / 1e6, "MB/s")


def soapy(snapshots):
    """In one process and with no socket, beside the stand-in's own reads and the transposition that they need."""
    sys.modules["SoapySDR"] = soapy_stand_in
    from doastream.clients.bridges.relay import RadioLost, Relay
    from doastream.clients.bridges.soapy import Receiver, receive

    samples, reads = np.ascontiguousarray(scene(4, snapshots)), (1 << 24) // snapshots
    script = [(samples, 1000 * snapshots * read) for read in range(reads)] + [soapy_stand_in.SOAPY_SDR_STREAM_ERROR] * 2

    def ours():
        with contextlib.suppress(RadioLost):
            receive(Relay(lambda block: block.encode(), "s", "s"), Receiver("", None, 1e6, 1e9))

    def floor():
        device, buffers = soapy_stand_in.Device(""), np.empty_like(samples)
        for _ in range(reads):
            device.readStream(range(4), buffers, snapshots)
            buffers.T.copy()

    def seconds(work):
        soapy_stand_in.scripts.append(script.copy())
        start = time.process_time()
        work()
        return time.process_time() - start

    least = np.min([[seconds(ours), seconds(floor)] for _ in range(ROUNDS)], axis=0)
    report(f"`bridge soapy`, reads of {snapshots}", *least, reads * samples.nbytes / 1e6, "MB/s")


def record(folder, elements, snapshots):
    samples, indices = scene(elements, snapshots), itertools.count(0, snapshots)
    payload, blocks = block_frames(samples, 0)[2], min((1 << 28) // samples.nbytes, 5000)
    with running("--hop", 1 << 20, **QUIET) as service:

        def load():
            for index in itertools.islice(indices, blocks):
                service.sender.send_multipart([*block_frames(samples[:, :0], index)[:2], payload])
                time.sleep(len(payload) / 3e8)  # Slowly enough that neither misses a block.

        load()
        tap, name = eventually(lambda: service.stream_status()["tap"]), folder / f"{elements}"
        with (
            started("record", name, "--http", service.http, **QUIET) as ours,
            bare(BARE_LOG, tap, name.with_suffix(".bare")) as floor,
        ):
            eventually(lambda: load() or name.with_suffix(".sigmf-data").exists())
            seconds = processor_s([ours, floor], load)
    report(f"`record`, {elements} elements in {len(payload) >> 10} kB", *seconds, blocks * len(payload) / 1e6, "MB/s")


def subscribe(context, folder, suffix):
    (publisher, endpoint), frames, log = bound(context, zmq.PUB), ESTIMATE.encode(), folder / f"log.{suffix}"

    def load():
        for _ in range(1000):
            for _ in range(20):
                publisher.send_multipart(frames)
            time.sleep(0.002)

    with (
        started("subscribe", "--from", endpoint, "--output", log, **QUIET) as ours,
        bare(BARE_LOG, endpoint, folder / "bare") as floor,
    ):
        report(f"`subscribe` to a .{suffix} file", *processor_s([ours, floor], load), 20_000, "estimates/s")


def main():
    print("| Command | One core moves | Time over the bare loop's |\n|---|--:|--:|")
    with zmq.Context() as context, tempfile.TemporaryDirectory() as name:
        gnuradio(context, 4, 1024)
        gnuradio(context, 64, 2048)
        kraken(context)
        soapy(1024)
        soapy(8192)
        record(Path(name), 8, 256)
        record(Path(name), 64, 2048)
        subscribe(context, Path(name), "jsonl")
        subscribe(context, Path(name), "csv")
        context.destroy(linger=0)


if __name__ == "__main__":
    main()
