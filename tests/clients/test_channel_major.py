"""Channel-major samples with no header, cut where a crash or a full disk cuts them: at the end of a page."""

import numpy as np
import pytest

from tests.clients.captures import joined, opened

PAGE_BYTES, SNAPSHOTS = 4096, 16_384
BARE = {"dtype": "cf32_le", "layout": "channel-major"}


def received(signal, elements, angle_deg=20):
    rng, times = np.random.default_rng(3), np.arange(SNAPSHOTS)
    modulated, *noise = rng.normal(size=(elements + 1, SNAPSHOTS, 2)) @ [1, 1j]
    waveform = {
        "tone": np.exp(2j * np.pi * 0.0731 * times),
        "round tone": np.exp(2j * np.pi * times / 8),
        "modulated": modulated,
        "late burst": modulated * (times > SNAPSHOTS // 3),
    }[signal]
    steering = np.exp(-1j * np.pi * np.outer(np.arange(elements), np.sin(np.deg2rad(angle_deg))))
    return (steering * waveform + 0.07 * np.array(noise)).astype(np.complex64)


@pytest.mark.parametrize("lost_pages", [1, 7, 40])
@pytest.mark.parametrize("elements", [4, 8])
@pytest.mark.parametrize("signal", ["tone", "round tone", "modulated", "late burst"])
def test_a_cut_on_a_page_boundary_is_refused(tmp_path, signal, elements, lost_pages):
    (path := tmp_path / "x.bin").write_bytes(received(signal, elements).tobytes()[: -lost_pages * PAGE_BYTES])

    with pytest.raises(ValueError, match=r"channel-major.*truncated, give --snapshots"):
        opened(path, elements=elements, **BARE)


@pytest.mark.parametrize("angle_deg", [0, 20, -60, np.linspace(0, 30, SNAPSHOTS), np.repeat([20, -30], SNAPSHOTS // 2)])
@pytest.mark.parametrize("signal", ["tone", "modulated", "late burst"])
def test_a_whole_file_is_read_whatever_its_source_does(tmp_path, signal, angle_deg):
    x = received(signal, 4, angle_deg)
    x.tofile(tmp_path / "x.bin")

    np.testing.assert_array_equal(joined(opened(tmp_path / "x.bin", elements=4, **BARE).blocks()), x)


def test_a_dead_channel_is_no_cut(tmp_path):
    x = received("modulated", 4) * np.float32([[1], [0], [1], [1]])
    x.tofile(tmp_path / "x.bin")

    assert opened(tmp_path / "x.bin", elements=4, **BARE).snapshots == SNAPSHOTS


def test_the_length_that_the_refusal_names_recovers_what_is_whole(tmp_path):
    x = received("modulated", 4)
    (path := tmp_path / "x.bin").write_bytes(x.tobytes()[: -3 * PAGE_BYTES])
    with pytest.raises(ValueError, match="recurs after 16,384"):
        opened(path, elements=4, **BARE)

    recording = opened(path, elements=4, snapshots=SNAPSHOTS, **BARE)

    np.testing.assert_array_equal(joined(recording.blocks()), x[:, : -3 * PAGE_BYTES // 8])
    assert "truncated: 14,848 of its 16,384" in recording.summary


def test_a_cut_that_no_signal_could_show_is_not_ruled_out(tmp_path):
    np.random.default_rng(0).normal(size=4 * PAGE_BYTES).astype(np.float32).tofile(path := tmp_path / "noise.bin")

    assert "--snapshots rules out a cut" in opened(path, elements=4, **BARE).summary
    assert not opened(path, elements=4, snapshots=2048, **BARE).notes
