"""Runs one of the three processes, alone or under a supervisor, with its log and its health check."""

import faulthandler
import gc
import importlib
import json
import logging
import os
import socket
import sys
from collections import Counter

import zmq
from threadpoolctl import threadpool_limits

from doastream.service.addresses import CONTROLS
from doastream.service.messages.control import PATIENCE_S, Verb
from doastream.service.runtime.lifeline import Lifeline
from doastream.service.runtime.sockets import Sockets
from doastream.service.settings import ServiceSettings

MODULES = {
    "ingest": "doastream.service.ingest.process",
    "worker": "doastream.service.worker.process",
    "api": "doastream.service.api.process",
}
# The matrices are too small to gain from BLAS's threads, which would spin on the cores of the other processes.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
YOUNG_OBJECTS = 20_000  # Between collections. With the default, start-up spends much of its time on them.
# How long a slow job may keep the interpreter's lock from the loop, which asks for it dozens of times for each window.
SWITCH_S = 1e-4
BURST = 5
PERIOD_S = 60.0


def run_process(name: str, settings: ServiceSettings, supervisor: socket.socket | None = None) -> None:
    log_as(name)
    faulthandler.enable()  # A crash in compiled code then says where it happened.
    gc.set_threshold(YOUNG_OBJECTS)
    sys.setswitchinterval(SWITCH_S)
    os.environ.update(ONE_THREAD)  # For libraries that load later.
    threadpool_limits(1)
    lifeline = Lifeline(settings.hang_timeout_s, supervisor)
    try:
        importlib.import_module(MODULES[name]).run(settings, lifeline)
    finally:
        faulthandler.cancel_dump_traceback_later()


def probe(process: str, settings: ServiceSettings) -> None:
    """Raise OSError unless the process says that it is ready: a health check for the two without an HTTP port."""
    with Sockets(settings) as sockets:
        control = sockets.open(zmq.DEALER, maxmsgsize=-1)
        sockets.connect(control, settings.own_link.endpoint(CONTROLS[process]))
        control.send_multipart([b"probe", Verb.STATUS.encode(), b"", b""])
        if not control.poll(round(1000 * PATIENCE_S)):
            raise OSError(f"no {process} answers at {settings.own_link.address}")
        if not json.loads(control.recv_multipart()[2])["ready"]:
            raise OSError(f"the {process} is compiling, or waiting for the other process of its pair")


class RateLimit(logging.Filter):
    """Passes `BURST` records a period from each line of code, so that a fault on every block cannot fill the disk."""

    def __init__(self) -> None:
        self._started_s: dict[tuple[str, int], float] = {}
        self._seen: Counter[tuple[str, int]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if not 0 <= record.created - self._started_s.setdefault(place, record.created) < PERIOD_S:
            self._started_s[place] = record.created
            if (held := self._seen.pop(place) - BURST) > 0:
                record.msg = f"{record.msg} ({held} more like this were not logged)"
        self._seen[place] += 1
        return self._seen[place] <= BURST


def log_as(process: str) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(RateLimit())
    logging.basicConfig(format=f"%(asctime)s {process} %(levelname)s: %(message)s", handlers=[handler])
    logging.getLogger("doastream").setLevel(logging.INFO)
