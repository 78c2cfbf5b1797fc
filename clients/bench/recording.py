"""Estimating from a file: its speed beside the bare read, and its memory against the file's length."""

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from scipy.linalg.blas import cherk

from doastream.clients.bench.children import COMMAND, default_environment
from doastream.clients.bench.load import BLOCK_SNAPSHOTS, RADIO_RATE_HZ, SCENE, repeatable_snapshots
from doastream.clients.bench.report import Section, at_most
from doastream.clients.files.formats import open_recording
from doastream.clients.files.options import FileOptions
from doastream.clients.offline import OfflineRun

FLAGS = f"--elements {SCENE.elements} --dtype cf32_le --sample-rate {RADIO_RATE_HZ} --json".split()


def recording(quick: bool) -> Iterator[Section]:
    blocks, samples = 5 if quick else 80, repeatable_snapshots().T
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "short.cf32"), Path(folder, "long.cf32")
        for path, count in ((short, blocks), (long, 10 * blocks)):
            with path.open("wb") as file:
                file.writelines([samples.data] * count)
        size_mb = long.stat().st_size / 1e6
        turns = [(_pipeline_s(long), _bare_s(long)) for _ in range(2 if quick else 6)]
        long_mb, short_mb = _peak_memory_mb(long), _peak_memory_mb(short)
    ours_s, bare_s = np.array(turns[1:]).T
    speed = {
        "Work": f"Time for {size_mb:,.0f} MB, over reading it and calling cherk",
        "Measured": f"{np.median(ours_s):.2f} and {np.median(bare_s):.2f} s",
    }
    memory = {"Work": "Peak memory, over that for a tenth as much", "Measured": f"{long_mb:.0f} and {short_mb:.0f} MB"}
    rows = [
        speed | at_most(float(np.median(ours_s / bare_s)), 1.5, "×"),
        memory | at_most(long_mb / short_mb, 1.1, "×"),
    ]
    yield Section("A recording, at 64 elements", rows)


def _pipeline_s(path: Path) -> float:
    start = time.perf_counter()
    options = FileOptions(elements=SCENE.elements, dtype="cf32_le", sample_rate_hz=RADIO_RATE_HZ)
    for estimate in OfflineRun(open_recording([path], options)).estimates():
        estimate.encode()
    return time.perf_counter() - start


def _bare_s(path: Path) -> float:
    start, block = time.perf_counter(), np.empty((BLOCK_SNAPSHOTS, SCENE.elements), np.complex64)
    with path.open("rb", buffering=0) as file:
        while file.readinto(block.data):
            cherk(1.0, block.T)
    return time.perf_counter() - start


def _peak_memory_mb(path: Path) -> float:
    """Watch `doastream estimate`. The kernel's own record of a child's peak would include ours."""
    command, peak = [*COMMAND, "estimate", str(path), *FLAGS], 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=default_environment()) as process:
        while process.poll() is None:
            time.sleep(0.005)
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
        if process.returncode:
            raise OSError(f"`doastream estimate` failed in the benchmark: {process.stderr.read().decode()[-500:]}")
    return peak / 1e6
