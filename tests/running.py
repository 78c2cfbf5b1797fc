"""Starts the real service for a test, and talks to it as an outside client would."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import httpx
import numpy as np
import psutil
import zmq

DOASTREAM = [sys.executable, "-m", "doastream.clients"]
START_S = 300  # Room to compile on a busy machine.

_handed_out = set()


def free_port(count=1):
    """Return the first of `count` free ports in a row.

    They lie below the ports that the kernel gives to outgoing connections, which could take one while a process starts.
    """
    rng = np.random.default_rng()
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    lowest = 16000 + 2000 * (worker % 8)  # Each test process has its own range.
    while True:
        first = int(rng.integers(lowest, lowest + 2000 - count))
        ports = range(first, first + count)
        with contextlib.suppress(OSError):
            for port in ports:
                socket.create_server(("127.0.0.1", port)).close()
            if _handed_out.isdisjoint(ports):
                _handed_out.update(ports)
                return first


def eventually(condition, seconds=30):
    """Return the condition's first true value. Until then it may fail to connect, or to find a key."""
    deadline, last = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if last := condition():
                return last
        except (httpx.HTTPError, KeyError) as error:
            last = error
        time.sleep(0.02)
    raise AssertionError(f"still not so after {seconds} s; the last try gave {last!r}")


def block_frames(snapshots, sample_index, stream="test", **header):
    header = {"v": 1, "elements": len(snapshots), "dtype": "cf32_le", "sample_index": sample_index} | header
    return [stream.encode(), json.dumps(header).encode(), np.ascontiguousarray(snapshots.T, np.complex64).tobytes()]


@contextlib.contextmanager
def started(*arguments, env=None, **options):
    """Run a `doastream` command until the block ends. The user's own DOASTREAM_* variables stay out of it."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("DOASTREAM_")}
    with subprocess.Popen([*DOASTREAM, *map(str, arguments)], env=clean | (env or {}), **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()


class Service:
    """A sender, a subscriber and an HTTP client, on addresses that are free unless given."""

    def __init__(self, ingest=None, publish=None, http=None):
        self.ingest = ingest or f"tcp://127.0.0.1:{free_port()}"
        self.publish = publish or f"tcp://127.0.0.1:{free_port()}"
        self.http = http or f"127.0.0.1:{free_port()}"
        self.process = None
        self.client = httpx.Client(base_url=f"http://{self.http}", trust_env=False, timeout=30)
        self.context = zmq.Context()
        self.context.linger = 0
        self.sender, self.subscriber = self.context.socket(zmq.PUSH), self.context.socket(zmq.SUB)
        self.sender.sndhwm, self.sender.sndtimeo = 16, 120_000  # A radio cannot queue much, either.
        self.subscriber.subscribe(b"estimates/")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.context.destroy(linger=0)

    @property
    def flags(self):
        return ["--ingest", self.ingest, "--publish", self.publish, "--http", self.http]

    def wait_until_ready(self):
        def ready():
            assert not self.process or self.process.poll() is None, "the service has exited"
            return self.client.get("/readyz").is_success

        eventually(ready, START_S)

    def connect(self):
        """Join both sockets, and wait for the subscriber: it would miss what is published before it has joined."""
        with self.subscriber.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED) as monitor:
            self.subscriber.connect(self.publish)
            assert monitor.poll(1000 * START_S), "the subscriber could not connect"
            self.subscriber.disable_monitor()
        self.sender.connect(self.ingest)
        time.sleep(0.05)  # The subscription follows the handshake.

    def send(self, snapshots, sample_index, stream="test", **header):
        self.sender.send_multipart(block_frames(snapshots, sample_index, stream, **header))

    def next_estimate(self, seconds=30, stream=None):
        deadline = time.monotonic() + seconds
        while self.subscriber.poll(max(round(1000 * (deadline - time.monotonic())), 0)):
            estimate = json.loads(self.subscriber.recv_multipart()[1])
            if stream in (None, estimate["stream"]):
                return estimate
        return None

    def get(self, path):
        return self.client.get(path).raise_for_status().json()

    def stream_status(self, stream="test"):
        return self.get("/v1/status")["streams"][stream]

    def child(self, name):
        """Return the supervised process called ingest, worker or api."""

        def find():
            with contextlib.suppress(psutil.Error):
                children = psutil.Process(self.process.pid).children()
                return next((child for child in children if child.cmdline()[-1:] == [name]), None)

        return eventually(find)


@contextlib.contextmanager
def running(*flags, state_dir=None, env=None, http=None, **options):
    """Run `doastream serve` on free ports. Unless a flag says otherwise, a busy machine makes it skip no window."""
    state = ["--state-dir", state_dir] if state_dir else ["--no-save-state"]
    with Service(http=http) as service:
        arguments = ["serve", *service.flags, *state, "--max-delay-s", "60", "--hang-timeout-s", START_S, *flags]
        with started(*arguments, env=env, **options) as service.process:
            service.wait_until_ready()
            service.connect()
            yield service
