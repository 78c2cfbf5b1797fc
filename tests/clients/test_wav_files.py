"""WAV files that may hold microphones, that pass 4 GiB, or that come in another container."""

import struct
import sys

import numpy as np
import pytest
import scipy.io.wavfile
import soundfile

from doastream.clients.files.sample_types import as_complex
from tests.clients.captures import as_int16, joined, opened, scene
from tests.clients.command_line import doastream

X = scene()


def microphones(sound, angle_deg, count=4, spacing_m=0.085, rate_hz=48_000):
    """Return (frames, microphones) of a plane wave in air. The spacing is half a wavelength at 2 kHz."""
    rng, frames = np.random.default_rng(1), 24_000
    frequencies_hz = np.fft.rfftfreq(frames, 1 / rate_hz)
    low_hz, high_hz = {"tone": (2000, 2000), "speech": (300, 3400), "hiss": (20, 20_000)}[sound]
    in_band = (low_hz - 1 < frequencies_hz) & (frequencies_hz < high_hz + 1)
    spectrum = rng.normal(size=(len(frequencies_hz), 2)) @ [1, 1j] * in_band
    delays_s = np.arange(count) * spacing_m * np.sin(np.deg2rad(angle_deg)) / 340
    heard = np.fft.irfft(spectrum * np.exp(-2j * np.pi * np.outer(delays_s, frequencies_hz))).T
    return (3000 * heard / heard.std() + 100 * rng.normal(size=heard.shape)).astype(np.int16)


@pytest.mark.parametrize("count", [4, 8])
@pytest.mark.parametrize("angle_deg", [0, 10, 30, -30, 55, 90])
@pytest.mark.parametrize("sound", ["tone", "speech", "hiss"])
def test_microphones_are_never_taken_for_iq(tmp_path, sound, angle_deg, count):
    scipy.io.wavfile.write(path := tmp_path / "room.wav", 48_000, microphones(sound, angle_deg, count))

    with pytest.raises(ValueError, match=rf"may be real signals.*--elements {count // 2};.*microphones"):
        opened(path)
    with pytest.raises(ValueError, match="need complex IQ"):
        opened(path, elements=count)


def test_iq_that_microphones_could_give_is_read_once_confirmed(tmp_path):
    x = scene(angle_deg=75)
    scipy.io.wavfile.write(path := tmp_path / "x.wav", 48_000, as_int16(x))

    assert "give --elements 4" in doastream("estimate", path).err
    np.testing.assert_array_equal(joined(opened(path, elements=4).blocks()), x)


@pytest.mark.parametrize(("rate_hz", "angle_deg"), [(48_000, 20), (192_000, -30), (2_000_000, 75)])
def test_iq_that_microphones_could_not_give_needs_no_flag(tmp_path, rate_hz, angle_deg):
    x = scene(angle_deg=angle_deg)
    scipy.io.wavfile.write(path := tmp_path / "x.wav", rate_hz, as_int16(x))

    np.testing.assert_array_equal(joined(opened(path).blocks()), x)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs sparse files")
@pytest.mark.parametrize("wraps", [1, 2])
@pytest.mark.parametrize("trailer", [b"", b"LIST\x04\x00\x00\x00INFO"])
def test_a_size_that_wrapped_at_4_gib(tmp_path, wraps, trailer):
    ending, frames = as_int16(X).tobytes(), (wraps << 32) // 16 + 5000
    size = 16 * frames
    with (tmp_path / "x.wav").open("wb") as file:
        file.write(struct.pack("<4sI4s", b"RIFF", (size + 36 + len(trailer)) % 2**32, b"WAVE"))
        file.write(struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 8, 2_500_000, 40_000_000, 16, 16))
        file.write(struct.pack("<4sI", b"data", size % 2**32))
        file.seek(44 + size - len(ending))
        file.write(ending + trailer)

    recording = opened(tmp_path / "x.wav")

    assert recording.snapshots == frames
    np.testing.assert_array_equal(as_complex(recording.first.samples.read(frames - 1500, frames)).T, X)
    assert "4 GiB" in recording.summary


def test_samples_beyond_the_size_that_a_recorder_last_wrote_are_read(tmp_path):
    scipy.io.wavfile.write(path := tmp_path / "x.wav", 10**6, as_int16(X[:, :1000]))
    path.write_bytes(path.read_bytes() + as_int16(X[:, 1000:]).tobytes())

    recording = opened(path)

    np.testing.assert_array_equal(joined(recording.blocks()), X)
    assert "never closed" in recording.summary


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize("form", ["RF64", "W64"])
def test_containers_for_large_files(tmp_path, form, subtype):
    soundfile.write(path := tmp_path / f"x.{form.lower()}", as_int16(X), 10**6, subtype, format=form)
    whole = opened(path)

    np.testing.assert_array_equal(joined(whole.blocks()), X)
    assert not whole.notes

    path.write_bytes(path.read_bytes()[:-9])
    np.testing.assert_array_equal(joined(opened(path).blocks()), X[:, :-1])
    assert "truncated" in opened(path).summary
