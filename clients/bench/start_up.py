"""How long a user waits before anything happens."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator

from doastream.clients.bench.children import COMMAND, private_service
from doastream.clients.bench.report import Section, at_most
from doastream.service.pipeline.follower import warm_up_follower
from doastream.service.pipeline.reducer import warm_up_reducer


def start_up(quick: bool) -> Iterator[Section]:
    warm_up_reducer()
    warm_up_follower()
    rounds = range(1 if quick else 5)
    waits = [
        ("doastream --help", statistics.median(_help_s() for _ in rounds), 0.3),
        ("doastream serve to its first estimate", statistics.median(_first_estimate_s() for _ in rounds), 3),
    ]
    if not quick:
        with tempfile.TemporaryDirectory() as empty:
            waits.append(("The same with an empty compile cache", _first_estimate_s(NUMBA_CACHE_DIR=empty), 60))
    yield Section("Start-up", [{"Work": work} | at_most(wait_s, target_s, " s") for work, wait_s, target_s in waits])


def _help_s() -> float:
    start = time.perf_counter()
    subprocess.run([*COMMAND, "--help"], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def _first_estimate_s(**environment: str) -> float:
    with private_service(**environment) as service:
        return service.first_estimate_s
