"""Keeps a stream coming while a test reads the page."""

import contextlib
import threading

import numpy as np

from doastream.clients.demo.scenes import scene_blocks
from doastream.dsp.simulation import Scene, Simulator
from doastream.service.messages.block import Block

BLOCK = 1024


def sending_wave(socket, stream, geometry, azimuth_deg, elevation_deg=0.0, dead=()):
    """Send one plane wave by the manual's formula, in blocks that say nothing of the array."""
    azimuth, elevation = np.radians([azimuth_deg, elevation_deg])
    towards = [np.cos(elevation) * np.cos(azimuth), -np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    response, rng = 3 * np.exp(2j * np.pi * geometry.positions @ towards), np.random.default_rng(0)
    response[list(dead)] = 0

    def waves(blocks, simulator):
        for block in blocks:
            draws = rng.normal(size=(1 + geometry.elements, BLOCK, 2)) @ [1, 1j]
            snapshots = (np.outer(response, draws[0]) + draws[1:]).astype(np.complex64)
            yield Block.from_snapshots(
                stream, snapshots, block.header.sample_index, sample_rate_hz=Scene.sample_rate_hz
            )

    return sending(socket, stream, Scene(elements=geometry.elements), waves)


@contextlib.contextmanager
def sending(socket, stream, scene, change=lambda blocks, simulator: blocks):
    """Send the scene at up to its own pace until the block ends. `change` may alter the blocks on their way."""
    simulator, stop = Simulator(scene), threading.Event()

    def send():
        for block in change(scene_blocks(simulator, stream, BLOCK), simulator):
            socket.send_multipart(block.encode())
            if stop.wait(BLOCK / scene.sample_rate_hz):
                return

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
