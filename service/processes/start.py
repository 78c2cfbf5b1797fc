"""Runs one of the three processes, alone or under a supervisor."""

import faulthandler
import gc
import importlib
import os
import socket
import sys

from threadpoolctl import threadpool_limits

from doastream.service.processes.lifeline import Lifeline
from doastream.service.processes.logs import log_as
from doastream.service.settings import ServiceSettings

MODULES = {
    "ingest": "doastream.service.processes.ingest",
    "worker": "doastream.service.processes.worker",
    "api": "doastream.service.api.server",
}
# The matrices are too small to gain from BLAS's threads, which would spin on the cores of the other processes.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
YOUNG_OBJECTS = 20_000  # Between collections. With the default, start-up spends much of its time on them.
# How long a slow job may keep the interpreter's lock from the loop, which asks for it dozens of times for each window.
SWITCH_S = 1e-4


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
