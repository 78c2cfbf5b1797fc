"""What the benchmark sends: one block of a 64-element radio, again and again."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import coupling_matrix, steering
from doastream.dsp.simulation import Scene, Simulator, Source
from doastream.service.messages.block import Block

SCENE = Scene((Source(-11.3, 5), Source(23.7, 5)))
RADIO_RATE_HZ = 30.72e6
BLOCK_SNAPSHOTS = 2048
INTEGER_SCALE = 500


def repeatable_snapshots(dtype: str = "cf32_le") -> NDArray[Any]:
    """Return a block's snapshots with no mean and exactly the scene's covariance.

    No simulator keeps up with the service, so one block is repeated. In a plain draw, the chance correlations would
    pile up until they looked like sources, and the worker would be timed on a crowd.
    """
    simulator = Simulator(SCENE)
    truth, draw = simulator.truth(0), simulator.read(BLOCK_SNAPSHOTS).astype(complex)
    responses = coupling_matrix(truth.coupling, SCENE.elements) @ steering(SCENE.elements, truth.angles_deg)
    covariance = np.eye(SCENE.elements) + responses * 10 ** (truth.snr_db / 10) @ responses.conj().T
    orthonormal = np.linalg.qr((draw - draw.mean(axis=1, keepdims=True)).T)[0]
    by_time = np.asarray(np.sqrt(BLOCK_SNAPSHOTS) * orthonormal @ np.linalg.cholesky(covariance).T, np.complex64)
    if dtype == "cf32_le":
        return by_time.T
    integers = np.round(INTEGER_SCALE * by_time.view(np.float32)).astype(np.int16)
    return integers.reshape(*by_time.shape, 2).swapaxes(0, 1)


def radio_blocks(stream: str, dtype: str = "cf32_le") -> Iterator[Block]:
    """Return an endless stream that states a rate of 30.72 MS/s, so that the service uses a real radio's hop."""
    snapshots = repeatable_snapshots(dtype)
    indices = itertools.count(0, BLOCK_SNAPSHOTS)
    return (Block.from_snapshots(stream, snapshots, index, sample_rate_hz=RADIO_RATE_HZ) for index in indices)
