"""Time each file reader beside its floor: reading the same bytes, and one `cherk` for each 4096 snapshots.

A compressed file's floor is its own library's reader, in place of the plain read.

Run it from the top of the checkout: `python -m scripts.time_readers [ELEMENTS] [MIB]`.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import scipy.io
from scipy.linalg.blas import cherk
from threadpoolctl import threadpool_limits

from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings, StreamSettings
from tests.clients.captures import as_int16, opened, save_every_way, scene, write_sigmf

BLOCK_SNAPSHOTS = 4096
REPEATS = 5
UNPACKERS = {
    "packed.npz": lambda path: np.load(path)["iq"],
    "tall.mat": scipy.io.loadmat,
    "wide73.mat": lambda path: h5py.File(path)["rx"][...],
    "tall73.mat": lambda path: h5py.File(path)["rx"][...],
}


def floor(paths, x):
    calls = x.shape[1] // BLOCK_SNAPSHOTS
    block = np.asfortranarray(x[:, :BLOCK_SNAPSHOTS])
    buffer = bytearray(block.nbytes)
    for path in paths:
        if path.name in UNPACKERS:
            UNPACKERS[path.name](path)
            continue
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    for _ in range(calls):
        cherk(1.0, block, lower=1)


def read_and_reduce(paths, options):
    """What `doastream estimate` does before the estimator, with the default hop at 1.6 MS/s."""
    reducer = Reducer(PipelineSettings(defaults=StreamSettings(hop=4 * BLOCK_SNAPSHOTS)))
    for block in opened(*paths, **options).blocks():
        for _ in reducer.push(block):
            pass


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def main(elements=64, mebibytes=64):
    threadpool_limits(1)
    x = scene(elements, (mebibytes << 20) // (8 * elements))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        forms = save_every_way(folder, x)
        for datatype, data in (("ci16_le", as_int16(x)), ("cu8", (as_int16(x) // 256 + 128).astype("u1"))):
            meta = write_sigmf(folder / datatype, data, datatype, elements)
            forms[meta.name] = [meta, meta.with_suffix(".sigmf-data")], {}
        forms["a file per channel"] = [folder / f"ch{channel}" for channel in range(elements)], {"dtype": "cf32_le"}
        for path, row in zip(forms["a file per channel"][0], x, strict=True):
            row.tofile(path)
        if elements > 32:
            del forms["frames.iqf"]  # The format holds no more.
        for form, (paths, options) in forms.items():
            pair = partial(read_and_reduce, paths, options), partial(floor, paths, x)
            ours, theirs = np.min([[seconds(work) for work in pair] for _ in range(REPEATS)], axis=0)
            print(f"{form:20} {ours / theirs:5.2f} times the floor, {x.shape[1] / ours / 1e6:6.1f} MS/s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
