import contextlib
import os
import shutil
import struct
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from doastream.clients.bridges.gnuradio import Flowgraph, listen
from doastream.clients.bridges.relay import RadioLost, Relay
from doastream.clients.files.sample_types import SampleType
from tests.clients.captures import START_S, joined, opened, pmt, runs, scene
from tests.running import eventually, free_port, running, started
from tests.shared import SHARED, needs_shared

X = scene()
EXAMPLE = Path(__file__).parents[2] / "examples/array_to_doastream.grc"
SYSTEM_PYTHON = "/usr/bin/python3"
needs_gnuradio = pytest.mark.skipif(not shutil.which("grcc"), reason="GNU Radio is absent: apt install gnuradio")

# Plays a file as a USRP would whose overflow at snapshot 1000 cost 250 snapshots, into a PUSH sink and a meta file.
OVERFLOWING_RADIO = f"""
import sys, numpy, pmt
from gnuradio import blocks, gr, zeromq

def tag(offset, key, value):
    return gr.python_to_tag([offset, pmt.intern(key), value, pmt.intern("radio")])

def rx_time(fraction_s):
    return pmt.make_tuple(pmt.from_uint64({START_S}), pmt.from_double(fraction_s))

samples, address, meta = sys.argv[1:]
tags = [tag(0, "rx_time", rx_time(0.5)), tag(0, "rx_rate", pmt.to_pmt(1e6)), tag(0, "rx_freq", pmt.to_pmt(9e8))]
tags += [tag(7, "other", pmt.to_pmt({{"a": numpy.ones(3, "c8"), "b": [1, 2j]}}))]
tags += [tag(1000, "rx_time", rx_time(0.50125))]
graph, vector = gr.top_block(), blocks.streams_to_vector(8, 4)
for channel, row in enumerate(numpy.load(samples)):
    graph.connect(blocks.vector_source_c(row, tags=tags), (vector, channel))
sink, file = zeromq.push_sink(8, 4, address, 100, True), blocks.file_meta_sink(32, meta, 1e6)
graph.connect(vector, sink)
graph.connect(vector, file)
graph.run()
file.close()
print("done", flush=True)
sys.stdin.read()
"""


def message(offset, x, tags=()):
    body = b"".join(struct.pack("<Q", item) + pmt(key) + pmt(value) + pmt("radio") for item, key, value in tags)
    return [struct.pack("<HBQQ", 0x5FF0, 1, offset, len(tags)) + body + x.T.tobytes()]


def bridged(*messages, elements=4, **given):
    blocks = []
    flowgraph = Flowgraph(Relay(blocks.append, "radio", "sink"), elements, SampleType.named("cf32_le"), **given)
    for frames in messages:
        flowgraph.take(frames) if frames else flowgraph.disconnected()
    flowgraph.outbox.flush()
    return blocks


@needs_shared
@pytest.mark.parametrize("name", ["notags", "tags", "key"])
def test_messages_that_gnu_radio_sent(name):
    folder, messages = SHARED / "formats/gnuradio", {}
    for key, frame in sorted(np.load(folder / f"zmq_vector_{name}.npz").items()):
        messages.setdefault(key.split("_")[0], []).append(frame.tobytes())

    blocks = bridged(*messages.values(), elements=8)

    np.testing.assert_array_equal(joined(blocks), np.fromfile(folder / "raw_interleaved.cf32", "<c8").reshape(-1, 8).T)
    assert runs(blocks) == [(0, 2048)]
    header = blocks[0].header
    expected = (1700000000250000000, 1e6, 915e6) if name == "tags" else (None, None, None)
    assert (header.time_ns, header.sample_rate_hz, header.center_frequency_hz) == expected


def test_overflow_and_transport_loss_are_both_counted_and_a_retune_is_not():
    opening = [(0, "rx_time", (START_S, 0.0)), (0, "rx_rate", 1e6), (0, "rx_freq", 9e8)]
    blocks = bridged(
        message(0, X[:, :100], opening * 4),
        message(150, X[:, 150:300], [(200, "rx_time", (START_S, 0.0007))] * 4),
        message(300, X[:, 300:400], [(320, "rx_time", (START_S, 0.00082)), (320, "rx_freq", 8e8)]),
    )

    assert runs(blocks) == [(0, 100), (150, 200), (700, 900)]
    assert {block.header.time_ns - 1000 * block.header.sample_index for block in blocks} == {START_S * 10**9}
    assert all((block.header.center_frequency_hz == 8e8) == (block.header.sample_index >= 820) for block in blocks)


def test_a_late_joiner_still_breaks_the_run_at_an_overflow_and_keeps_uptime_out_of_its_times():
    blocks = bridged(
        message(5000, X[:, :100], [(5040, "rx_time", (12, 0.0)), (5040, "rx_rate", 8e6)]),
        message(5100, X[:, :100], [(5140, "rx_time", (12, 0.001))]),
        sample_rate_hz=1e6,  # After a decimating filter, which the tag knows nothing of.
    )

    assert runs(blocks) == [(5000, 5040), (5041, 5141), (6041, 6101)]
    assert {(block.header.time_ns, block.header.sample_rate_hz) for block in blocks} == {(None, 1e6)}


def test_a_reconnection_shows_as_loss_or_as_a_restart():
    x = X[:, :10]
    assert runs(bridged(message(0, x), None, message(50, x), None, message(0, x))) == [(0, 10), (50, 60), (0, 10)]
    assert runs(bridged([x.T.tobytes()], None, [x.T.tobytes()])) == [(0, 10), (0, 10)]


def test_an_unreadable_tag_costs_only_its_message():
    x = X[:, :10]
    blocks = bridged(message(0, x), message(10, x, [(10, "odd", b"\x7f")]), message(20, x))
    assert runs(blocks) == [(0, 10), (20, 30)]


@pytest.mark.parametrize("key", ["odd", "even"])
def test_messages_that_are_all_unreadable_are_counted_and_not_said_to_be_received(caplog, key):
    relay = Relay([].append, "radio", "sink")
    flowgraph = Flowgraph(relay, 4, SampleType.named("cf32_le"))
    for offset in (0, 10, 20):
        flowgraph.take(message(offset, X[:, :10], [(offset, key, b"\x7f")]))

    assert relay.counts == {"unreadable messages dropped": 3}
    assert [line.startswith("sink: dropped a message") for line in caplog.messages] == [True]


def test_an_untagged_flowgraph_that_restarts_behind_a_full_queue_breaks_the_run():
    indices, frame = [], X[:, :10].T.tobytes()
    with zmq.Context() as context, contextlib.ExitStack() as stack:
        address = f"tcp://127.0.0.1:{free_port()}"

        def start_flowgraph():
            sink = stack.enter_context(context.socket(zmq.PUSH))
            sink.linger, sink.sndtimeo = 0, 60_000

            def bound():
                with contextlib.suppress(zmq.ZMQError):  # The last sink's port is freed in the background.
                    return sink.bind(address)

            eventually(bound)
            sinks.append(sink)

        def slow_service(block):
            indices.append(block.header.sample_index)
            if len(indices) == 1:
                stack.close()
                start_flowgraph()
            if indices.count(0) == 2 or len(indices) > 50:
                raise KeyboardInterrupt
            sinks[-1].send(frame)  # The bridge never finds its queue empty.
            time.sleep(0.02)

        sinks = []
        start_flowgraph()
        threading.Thread(target=sinks[0].send, args=[frame]).start()
        flowgraph = Flowgraph(Relay(slow_service, "radio", "sink"), 4, SampleType.named("cf32_le"))
        with pytest.raises(KeyboardInterrupt):
            listen(flowgraph, address, push=True, key=None)

    assert indices.count(0) == 2


def test_samples_that_begin_like_a_tag_header_are_samples():
    payload = bytes.fromhex("f05f013f") + X.T.tobytes()[4:]
    assert joined(bridged([payload])).T.tobytes() == payload


def test_a_wrong_element_count_is_named():
    with pytest.raises(ValueError, match="not whole snapshots of 3"):
        bridged(message(0, X[:, :10]), elements=3)
    for elements in (2, 8):
        with pytest.raises(ValueError, match=f"hold 4 samples, but --elements is {elements}"):
            bridged(*(message(offset, X[:, :10]) for offset in range(0, 40, 10)), elements=elements)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(3, 120), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_is_dropped_or_refused(at, junk):
    tags = [(12, "rx_time", (START_S, 0.5)), (12, "rx_rate", 1e6), (13, "rx_freq", {"a": (1.0,)})]
    (frame,) = message(10, X[:, :10], tags)
    with contextlib.suppress(ValueError):
        blocks = bridged(message(0, X[:, :10]), [frame[:at] + junk + frame[at + len(junk) :]])
        assert runs(blocks)[0][0] == 0


def test_the_wrong_kind_of_sink_is_named():
    with zmq.Context() as context, context.socket(zmq.PUSH) as sink:
        port = sink.bind_to_random_port("tcp://127.0.0.1")
        flowgraph = Flowgraph(Relay([].append, "radio", "sink"), 4, SampleType.named("cf32_le"))
        with pytest.raises(RadioLost, match="--push"):
            listen(flowgraph, f"tcp://127.0.0.1:{port}", push=False, key=None)


@pytest.fixture(scope="module")
def service():
    with running() as service:
        yield service


@contextlib.contextmanager
def system_python(home, *arguments):
    environment = {"PATH": os.defpath, "HOME": str(home)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([SYSTEM_PYTHON, *map(str, arguments)], env=environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def bridge(service, address, stream, *flags):
    return started("bridge", "gnuradio", address, "--elements", 4, "--to", service.ingest, "--stream", stream, *flags)


def test_a_key_is_matched_exactly(service):
    with zmq.Context() as context, context.socket(zmq.XPUB) as sink:
        sink.rcvtimeo, sink.linger = 60_000, 0
        port = sink.bind_to_random_port("tcp://127.0.0.1")
        with bridge(service, f"tcp://127.0.0.1:{port}", "keyed", "--key", "ch1"):
            assert sink.recv() == b"\x01ch1"
            sink.send_multipart([b"ch10", X[:, :7].T.tobytes()])
            sink.send_multipart([b"ch1", X.T.tobytes()])

            eventually(lambda: service.stream_status("keyed")["snapshots_received"] == 1500)


@needs_gnuradio
def test_a_real_flowgraph_s_overflow_is_counted_live_and_in_its_meta_file(service, tmp_path):
    np.save(tmp_path / "x.npy", X)
    address = f"tcp://127.0.0.1:{free_port()}"
    arguments = "-c", OVERFLOWING_RADIO, tmp_path / "x.npy", address, tmp_path / "meta.dat"
    with bridge(service, address, "usrp", "--push"), system_python(tmp_path, *arguments) as radio:
        eventually(lambda: service.stream_status("usrp")["snapshots_received"] == 1500, 90)
        assert "done\n" in radio.stdout

    estimate = service.next_estimate(stream="usrp")
    assert service.stream_status("usrp")["snapshots_lost"] == 250
    assert (estimate["time_ns"], estimate["snapshots"]) == (START_S * 10**9 + 500_000_000, 1000)
    assert [source["angle_deg"] for source in estimate["sources"]] == [pytest.approx(20, abs=0.3)]
    saved = list(opened(tmp_path / "meta.dat").blocks())
    np.testing.assert_array_equal(joined(saved), X)
    assert runs(saved) == [(0, 1000), (1250, 1750)]


@needs_gnuradio
def test_the_example_flowgraph_feeds_the_service_across_its_own_restart(service, tmp_path):
    with system_python(tmp_path, shutil.which("grcc"), "-o", tmp_path, EXAMPLE) as compiler:
        assert compiler.wait(120) == 0
    address = f"tcp://127.0.0.1:{free_port()}"

    def angles_deg():
        return [source["angle_deg"] for source in service.get("/v1/streams/example/doa")["sources"]]

    with bridge(service, address, "example", "--sample-rate", "1e5"):
        for truth in (20, -35):
            with system_python(tmp_path, tmp_path / f"{EXAMPLE.stem}.py", "--address", address, f"--angle-deg={truth}"):
                eventually(lambda truth=truth: angles_deg() == [pytest.approx(truth, abs=0.3)], 90)
