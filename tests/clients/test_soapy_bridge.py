import importlib
import inspect
import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from doastream.clients.bridges.relay import RadioLost, Relay
from doastream.dsp.flags import Flag
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings
from tests.clients import soapy_stand_in
from tests.clients.bridging import bridge_output
from tests.clients.captures import START_S, joined, runs, scene

X = scene()
MODULE = "doastream.clients.bridges.soapy"


@pytest.fixture
def play(monkeypatch):
    monkeypatch.setitem(sys.modules, "SoapySDR", soapy_stand_in)
    soapy = importlib.import_module(MODULE)
    clock = SimpleNamespace(monotonic=itertools.count(0, 0.125).__next__, sleep=lambda _: None)  # 40 reads take 5 s.
    monkeypatch.setattr(soapy, "time", clock)

    def play(script, channels=None, ending="no samples for 5 s"):
        blocks, soapy_stand_in.scripts = [], [script]
        play.relay = Relay(blocks.append, "radio", "usrp")
        with pytest.raises(RadioLost, match=ending):
            soapy.receive(play.relay, soapy.Receiver("", channels, 1_000_200, 9e8, gain_db=30))
        return blocks

    yield play
    del sys.modules[MODULE]


def test_an_overflow_is_counted_from_the_device_s_clock(play):
    start_ns = START_S * 10**9
    script = [(X[:, :100], start_ns), -1, (X[:, 100:107], start_ns + 100_000), -4, (X[:, 107:], start_ns + 500_000)]

    blocks = play(script, channels=[3, 0, 1])

    np.testing.assert_array_equal(joined(blocks), X[[3, 0, 1]])
    assert runs(blocks) == [(0, 107), (500, 1893)]
    assert {(block.header.time_ns - 1000 * block.header.sample_index) for block in blocks} == {start_ns}
    assert blocks[0].header.sample_rate_hz == 1e6  # What the device made of the rate that was asked.
    device = soapy_stand_in.opened[-1]
    assert (device.gains, device.automatic) == (dict.fromkeys([3, 0, 1], 30), dict.fromkeys([3, 0, 1], False))


def test_without_a_clock_an_overflow_still_breaks_the_run(play):
    script = [(X[:, :100], None), -4, -3, (X[:, 100:200], None), (X[:, 200:], None), -2, -2]

    blocks = play(script, ending="STREAM_ERROR")

    np.testing.assert_array_equal(joined(blocks), X)
    assert runs(blocks) == [(0, 100), (101, 1501)]
    assert soapy_stand_in.opened[-1].calls == ["deactivate", "deactivate", "close stream", "close"]


@pytest.mark.parametrize(
    ("codes", "cause"),
    [
        ([-3], "no samples for 5 s, only CORRUPTION: .* cannot be aligned"),
        ([-4], "no samples for 5 s, only OVERFLOW: lower the sample rate"),
        ([-3, -4, -3, 0], "only CORRUPTION"),
        ([0], "no samples for 5 s$"),
        *[([code], "reading failed") for code in (-2, -5, -6, -7, -99)],
    ],
)
def test_a_radio_that_only_returns_errors_is_named_and_closed(play, caplog, codes, cause):
    assert play(codes * 1000, ending=cause) == []

    assert "receiving" not in caplog.text
    assert soapy_stand_in.opened[-1].calls == ["deactivate", "deactivate", "close stream", "close"]


@pytest.mark.parametrize(("times_ns", "resumed_at"), [((None, None), 101), ((0, 6 * 10**9), 6_000_000)])
@pytest.mark.parametrize("errors", [[-3] * 60, [-2]])
def test_a_failing_stream_is_healed_without_opening_the_device_again(play, caplog, errors, times_ns, resumed_at):
    blocks = play([(X[:, :100], times_ns[0]), *errors, (X[:, 100:], times_ns[1])])

    np.testing.assert_array_equal(joined(blocks), X)
    assert runs(blocks) == [(0, 100), (resumed_at, resumed_at + 1400)]
    assert "starting the stream again" in caplog.text
    assert play.relay.counts[f"reads that failed with {soapy_stand_in.errToStr(errors[0])}"] == len(errors)


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_one_sample_at_the_converter_s_limit_is_clipping(play, bits):
    for peak, flagged in ((0.98, False), (1 - 2.0 ** (1 - bits), True)):
        x, reducer = X.copy(), Reducer(PipelineSettings())
        x[2, 700] = 1j * peak

        hops = [hop for block in play([(x, None)]) for hop in reducer.push(block)] + list(reducer.finish())

        assert any(Flag.CLIPPING in hop.header.flags for hop in hops) == flagged


@pytest.mark.parametrize("channels", [[0], [0, 4], [1, 1]])
def test_channels_that_make_no_array_are_refused(play, channels):
    with pytest.raises(ValueError, match="this one has 4"):
        play([], channels)


def test_a_missing_binding_gives_the_line_to_type(monkeypatch):
    monkeypatch.setitem(sys.modules, "SoapySDR", None)
    with pytest.raises(ImportError, match="apt install python3-soapysdr"):
        importlib.import_module(MODULE)


def test_the_command_waits_for_the_device_and_opens_it_again(tmp_path):
    script = "x = np.ones((4, 100), 'c8'); scripts += [None, [(x, None), -2, -2], [(x, None)], *[None] * 1000]"

    (tmp_path / "SoapySDR.py").write_text(f"{inspect.getsource(soapy_stand_in)}\n{script}\n")
    flags = "--sample-rate", "1e6", "--center-frequency", "9e8", "--channels", "0, 2"

    blocks = bridge_output(200, "soapy", "driver=fake", *flags, cwd=tmp_path)

    assert runs(blocks) == [(0, 100), (0, 100)]
    assert blocks[0].header.elements == 2
