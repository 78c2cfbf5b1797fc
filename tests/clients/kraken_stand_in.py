"""Stand-ins for the servers of KrakenSDR's two generations. They share no code with the bridge."""

import contextlib
import socket
import struct
import threading

import numpy as np


def as_cu8(x):
    return np.clip(np.round(np.ascontiguousarray(x, np.complex64).view(np.float32) * 127.5 + 127.5), 0, 255).astype(
        "u1"
    )


def kraken_packet(x, state=4, noise_source=0, retunes=0, retuning=0, frequency_hz=433e6, gain_db=28.0):
    """A packet of the second generation, whose header mixes the two byte orders."""
    header = struct.pack(">8I", 0x4D434851, *x.shape, state, noise_source, retunes, 0, retuning)
    tuners = b"".join(struct.pack("<ff", each, gain_db) for each in np.broadcast_to(frequency_hz, len(x)))
    return header + tuners + as_cu8(x).tobytes()


def answer_requests(client, frames):
    """As the first generation does, hang up on any inexact request."""
    for index, frame in enumerate(frames):
        if client.recv(1024) != (b"IQDownload" if index else b"streaming"):
            break
        client.sendall(frame)


def push_unasked(client, packets):
    for packet in packets:
        client.sendall(packet)


@contextlib.contextmanager
def heimdall(*connections, talk=answer_requests):
    """Serve a list of frames or packets to each client in turn."""

    def serve():
        for frames in connections:
            with listener.accept()[0] as client, contextlib.suppress(OSError):
                talk(client, frames)
                client.shutdown(socket.SHUT_WR)
                while client.recv(1024):  # Closing on an unread request would reset the connection.
                    pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
