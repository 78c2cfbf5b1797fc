"""Radios that run in real time until they are killed: `python -m tests.clients.live_radios KIND PORT ANGLE`."""

import contextlib
import socket
import struct
import sys
import time
from types import SimpleNamespace

import numpy as np
import zmq

from tests.clients import soapy_stand_in
from tests.clients.captures import kraken_frame, scene
from tests.clients.kraken_stand_in import answer_requests, kraken_packet, push_unasked

ELEMENTS, SNAPSHOTS, RATE_HZ = 4, 5000, 1e5


def block_numbers():
    """Yield each block's number once it has been sampled. Those that pass while the caller is busy are dropped."""
    while True:
        number = int(time.monotonic() * RATE_HZ / SNAPSHOTS)
        time.sleep(max((number + 1) * SNAPSHOTS / RATE_HZ - time.monotonic(), 0))
        yield number


class NetworkDevice(soapy_stand_in.Device):
    """A SoapySDR device whose samples come from one of these radios. Without it, every read fails as a USRP's can."""

    def __init__(self, port):
        try:
            self.link = socket.create_connection(("127.0.0.1", int(port)))
        except OSError as error:
            raise RuntimeError("SoapySDR::Device::make() no match") from error
        soapy_stand_in.scripts.append([(None, 0)])  # So that it has a clock.
        super().__init__(port)

    def readStream(self, stream, buffers, count, flags=0, timeoutUs=0):
        size, data = 8 + 8 * ELEMENTS * SNAPSHOTS, b""
        with contextlib.suppress(OSError):
            data = self.link.recv(size, socket.MSG_WAITALL)
        if len(data) < size:
            return SimpleNamespace(ret=soapy_stand_in.SOAPY_SDR_CORRUPTION, flags=0, timeNs=0)
        samples = np.frombuffer(data[8:], np.complex64).reshape(ELEMENTS, -1)
        self.steps = iter([(samples, *struct.unpack_from("<Q", data))])
        return super().readStream(stream, buffers, count)

    def close(self):
        self.link.close()


def run(kind, port, angle_deg):
    x = np.ascontiguousarray(scene(ELEMENTS, SNAPSHOTS, angle_deg))
    if kind == "gnuradio":
        sink = zmq.Context().socket(zmq.PUB)
        sink.bind(f"tcp://127.0.0.1:{port}")
        for count, _ in enumerate(block_numbers()):
            sink.send(struct.pack("<HBQQ", 0x5FF0, 1, count * SNAPSHOTS, 0) + x.T.tobytes())
    talk, encode = {
        "kraken1": (answer_requests, lambda number: kraken_frame(x, number)),
        "kraken2": (push_unasked, lambda number: kraken_packet(x)),
        "soapy": (
            push_unasked,
            lambda number: struct.pack("<Q", round(number * SNAPSHOTS / RATE_HZ * 1e9)) + x.tobytes(),
        ),
    }[kind]
    with socket.create_server(("127.0.0.1", port)) as listener:
        while True:
            with listener.accept()[0] as client, contextlib.suppress(OSError):
                talk(client, map(encode, block_numbers()))


if __name__ == "__main__":
    run(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
