"""Keeps a stream coming while a test reads the page."""

import contextlib
import threading

from doastream.clients.demo.scenes import scene_blocks
from doastream.dsp.simulation import Simulator

BLOCK = 1024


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
