import subprocess
import sys

import psutil
import pytest
import zmq

from doastream.service.messages.hop import decode_inbound
from tests.running import started

GIB = 1 << 30


@pytest.mark.skipif(sys.platform != "linux", reason="it needs sparse files")
def test_replay_of_a_file_larger_than_memory_starts_at_once_and_stays_flat(tmp_path):
    with (tmp_path / "x.dat").open("wb") as file:
        file.truncate(2 * psutil.virtual_memory().total // GIB * GIB)
    flags = "--elements", 64, "--dtype", "cf32_le", "--speed", 0
    with zmq.Context() as context, context.socket(zmq.PULL) as ingest:
        ingest.rcvtimeo, ingest.rcvhwm = 60_000, 4
        endpoint = f"tcp://127.0.0.1:{ingest.bind_to_random_port('tcp://127.0.0.1')}"
        with started("replay", tmp_path / "x.dat", *flags, "--to", endpoint, stderr=subprocess.DEVNULL) as replay:
            received_bytes = 0
            while received_bytes < GIB // 2:
                received_bytes += decode_inbound(ingest.recv_multipart(copy=False)).samples.nbytes

            assert psutil.Process(replay.pid).memory_info().rss < GIB // 4
