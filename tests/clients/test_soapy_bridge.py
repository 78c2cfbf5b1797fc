import importlib
import inspect
import sys

import numpy as np
import pytest

from doastream.clients.bridges.reconnect import RadioLost
from tests.clients import soapy_stand_in
from tests.clients.bridging import bridge_output
from tests.clients.captures import START_S, joined, runs, scene

X = scene()
MODULE = "doastream.clients.bridges.soapy"


@pytest.fixture
def play(monkeypatch):
    monkeypatch.setitem(sys.modules, "SoapySDR", soapy_stand_in)
    soapy = importlib.import_module(MODULE)

    def play(script, channels=None, ending="no samples for 5 s"):
        blocks, soapy_stand_in.scripts = [], [script]
        with pytest.raises(RadioLost, match=ending):
            soapy.receive(blocks.append, "radio", soapy.Receiver("", channels, 1_000_200, 9e8, gain_db=30))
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
    blocks = play([(X[:, :100], None), -4, -3, (X[:, 100:200], None), (X[:, 200:], None), -2], ending="error -2")

    np.testing.assert_array_equal(joined(blocks), X)
    assert runs(blocks) == [(0, 100), (101, 1501)]
    assert soapy_stand_in.opened[-1].calls == ["deactivate", "close stream", "close"]


@pytest.mark.parametrize("channels", [[0], [0, 4], [1, 1]])
def test_channels_that_make_no_array_are_refused(play, channels):
    with pytest.raises(ValueError, match="this one has 4"):
        play([], channels)


def test_a_missing_binding_gives_the_line_to_type(monkeypatch):
    monkeypatch.setitem(sys.modules, "SoapySDR", None)
    with pytest.raises(ImportError, match="apt install python3-soapysdr"):
        importlib.import_module(MODULE)


def test_the_command_waits_for_the_device_and_opens_it_again(tmp_path):
    script = "x = np.ones((4, 100), 'c8'); scripts += [None, [(x, None), -2], [(x, None)], *[None] * 1000]"

    (tmp_path / "SoapySDR.py").write_text(f"{inspect.getsource(soapy_stand_in)}\n{script}\n")
    flags = "--sample-rate", "1e6", "--center-frequency", "9e8", "--channels", "0, 2"

    blocks = bridge_output(200, "soapy", "driver=fake", *flags, cwd=tmp_path)

    assert runs(blocks) == [(0, 100), (0, 100)]
    assert blocks[0].header.elements == 2
