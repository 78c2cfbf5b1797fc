import numpy as np
import pytest

from doastream.dsp.flags import Flag
from doastream.service.messages.block import Block
from doastream.service.messages.hop import decode_inbound
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings
from tests.service.piping import Pipeline, noise, wave


def test_the_radios_own_word_flags_only_the_hops_that_hold_its_block():
    rng, reducer, hops = np.random.default_rng(0), Reducer(PipelineSettings()), []
    for index in range(4):
        snapshots = rng.normal(size=(4, 384)) + 1j * rng.normal(size=(4, 384))
        block = Block.from_snapshots("a", snapshots, 384 * index, clipped=index == 1)
        hops += reducer.push(decode_inbound(block.encode()))
    assert [Flag.CLIPPING in hop.header.flags for hop in hops] == [False, True, True, False, False, False]


def overdriven(elements=8, count=11_520):
    """One source at 30 dB, with I and Q of unit variance: (elements, count, 2)."""
    snapshots = noise(elements, count) + 31.6 * wave(elements, 20) * noise(1, count, 1)
    return np.stack([snapshots.real, snapshots.imag], axis=-1) / snapshots.real.std()


def floats(parts):
    return (parts @ [1, 1j]).astype(np.complex64)


def flagged(snapshots):
    return [Flag.CLIPPING in hop.header.flags for hop in Pipeline().hops(snapshots)]


def in_bits(parts, bits):
    return np.clip(np.round(parts * 2 ** (bits - 1)), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1).astype(np.int16)


CONVERTERS = {
    "floats at 1": lambda parts: floats(np.clip(parts, -1, 1)),
    "12 bits in 16": lambda parts: in_bits(parts, 12),
    "8 bits in 16": lambda parts: in_bits(parts, 8),
    "14 bits as floats": lambda parts: floats(in_bits(parts, 14) / 8192),
    "one side only": lambda parts: floats(np.minimum(parts, 1)),
}


@pytest.mark.parametrize("converter", CONVERTERS)
def test_every_window_with_4_percent_of_its_values_clipped_is_flagged_with_no_setting(converter):
    estimates = Pipeline().feed(CONVERTERS[converter](overdriven() / 2.05))
    assert [estimate.flags[:1] for estimate in estimates] == [["clipping"]] * 45


def test_one_channel_that_clips_below_the_others_peaks_is_found():
    parts = overdriven()
    parts[3] = np.clip(parts[3], -1, 1)
    assert all(flagged(floats(parts)))


def test_channels_that_were_scaled_and_shifted_after_the_converter_are_found():
    gains, offsets = np.linspace(0.7, 1.3, 8)[:, None, None], np.linspace(-0.1, 0.1, 16).reshape(8, 1, 2)
    assert all(flagged(floats(np.clip(overdriven(), -1.5, 1.5) * gains + offsets))[1:])


@pytest.mark.parametrize("block", [100, 256, 11_520])
def test_only_the_hops_that_clip_are_flagged_however_the_stream_is_cut(block):
    loud = np.isin(np.arange(11_520) // 256, [5, 6, 30])
    snapshots, pipeline = floats(np.clip(overdriven() * np.where(loud, 0.5, 0.1)[:, None], -1, 1)), Pipeline()
    hops = [hop for start in range(0, 11_520, block) for hop in pipeline.hops(snapshots[:, start : start + block])]
    assert [number for number, hop in enumerate(hops) if Flag.CLIPPING in hop.header.flags] == [5, 6, 30]


def test_a_glitch_past_the_limit_hides_the_clipping_for_a_second_at_most():
    parts = np.clip(overdriven(count=256 * 120), -2, 2)
    parts[:, :2] = [[9, 9], [-9, -9]]
    assert all(flagged(floats(parts))[101:])


TONE = wave(8, 20) * np.exp(2j * np.pi * 0.0123 * np.arange(60_000))
TONE_PARTS = np.stack([TONE.real, TONE.imag], axis=-1)
UNCLIPPED = {
    "a strong source": lambda: floats(overdriven(count=60_000)),
    "a tone without noise": lambda: TONE,
    "a tone in few steps": lambda: np.round(5.49 * TONE_PARTS).astype(np.int16),
    "a tone in many steps": lambda: np.round(2000.49 * TONE_PARTS).astype(np.int16),
    "a tone at a quarter of the rate": lambda: wave(8, 30) * 1j ** np.arange(60_000),
    "noise of a few steps": lambda: np.round(3 * overdriven(count=60_000)).astype(np.int16),
    "a flickering last bit": lambda: np.round(100 + 0.3 * overdriven(count=60_000)).astype(np.int16),
    "one block repeated": lambda: np.tile(floats(overdriven(count=100)), 600),
    "a dead and a stuck channel": lambda: np.vstack([noise(2, 60_000), np.zeros(60_000), np.full(60_000, 9 + 9j)]),
}


@pytest.mark.parametrize("signal", UNCLIPPED)
def test_signals_that_repeat_their_values_are_not_taken_for_clipped(signal):
    assert not any(flagged(UNCLIPPED[signal]()))
