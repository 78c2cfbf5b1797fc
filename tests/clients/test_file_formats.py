import sys
import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.io.wavfile
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from doastream.clients.files.formats import open_recordings
from doastream.clients.files.options import FileOptions
from tests.clients.captures import (
    START_S,
    as_int16,
    joined,
    kraken_frame,
    meta_header,
    opened,
    places,
    runs,
    save_every_way,
    scene,
    write_mat73,
)
from tests.shared import SHARED, needs_shared

X = scene()


@pytest.mark.parametrize("block", [None, 1499, 7])
def test_every_format_gives_the_same_samples_however_it_is_cut(tmp_path, block):
    for name, (paths, options) in save_every_way(tmp_path, X).items():
        recording = opened(*paths, **options)
        blocks = list(recording.blocks(block))

        np.testing.assert_array_equal(joined(blocks), X, err_msg=name)
        assert "truncated" not in recording.summary
        assert [each.header.sample_index for each in blocks] == [0, *np.cumsum([b.snapshots for b in blocks[:-1]])]
        assert [each.header.end for each in blocks] == [False] * (len(blocks) - 1) + [True]


def test_memory_does_not_grow_with_the_file(tmp_path):
    x = np.tile(X[:, :2], 600_000)
    for name, (paths, options) in save_every_way(tmp_path, x).items():
        tracemalloc.start()
        snapshots = sum(block.snapshots for block in opened(*paths, **options).blocks())
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()

        assert snapshots == x.shape[1]
        assert peak < x.nbytes / 2, name


@pytest.mark.parametrize(
    ("shape", "elements", "expected"),
    [
        ((8, 100), None, (8, 100)),
        ((64, 1), None, (64, 1)),
        ((64,), None, (64, 1)),
        ((1025, 8), None, (8, 1025)),
        ((1024, 8), 8, (8, 1024)),
        ((100, 8), 100, (100, 8)),
        ((8, 100), 100, (100, 8)),
        ((1, 64), 64, (64, 1)),
        ((8, 8), 8, (8, 8)),
    ],
)
def test_a_matrix_is_oriented_by_its_shape_unless_elements_decides(tmp_path, shape, elements, expected):
    matrix = np.arange(np.prod(shape)).reshape(shape) * (1 + 2j)
    np.save(tmp_path / "x.npy", matrix)

    recording = opened(tmp_path / "x.npy", elements=elements)

    np.testing.assert_array_equal(
        joined(recording.blocks()), matrix.reshape(expected) if shape[0] == expected[0] else matrix.T
    )
    assert ("(elements, snapshots)" if shape[0] == expected[0] else "(snapshots, elements)") in recording.summary


@pytest.mark.parametrize("shape", [(1024, 8), (8, 8), (20, 4, 30)])
def test_an_ambiguous_matrix_asks_for_elements(tmp_path, shape):
    np.save(tmp_path / "x.npy", np.ones(shape, complex))
    with pytest.raises(ValueError, match="--elements"):
        opened(tmp_path / "x.npy")


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.permutations([3, 5, 7]), st.sampled_from(["C", "F", "mat", "mat73"]), st.integers(1, 40))
def test_any_axis_of_a_cube_can_hold_the_elements(tmp_path_factory, shape, form, block):
    cube = np.arange(105).reshape(shape) * (1 - 3j)
    path = tmp_path_factory.mktemp("cube") / ("x.npy" if form in "CF" else "x.mat")
    if form in "CF":
        np.save(path, np.asarray(cube, order=form))
    elif form == "mat":
        scipy.io.savemat(path, {"x": cube})
    else:
        write_mat73(path, x=cube)

    samples = joined(opened(path, elements=5).blocks(block))

    expected = np.moveaxis(cube, shape.index(5), 0).reshape(5, -1, order="C" if form == "C" else "F")
    np.testing.assert_array_equal(samples, expected)


@pytest.mark.parametrize("suffix", [".dat", ".npy", ".wav"])
def test_a_file_per_channel_is_taken_in_numeric_order(tmp_path, suffix):
    x = scene(elements=12, snapshots=300)
    for channel, row in enumerate(x):
        path, row = tmp_path / f"rx_ch{channel}{suffix}", row[: 280 if channel == 10 else None]
        if suffix == ".wav":
            scipy.io.wavfile.write(path, 48000, as_int16(row[None]))
        else:
            np.save(path, row) if suffix == ".npy" else as_int16(row[None]).tofile(path)

    recording = opened(*sorted(tmp_path.iterdir()), dtype="ci16_le")

    np.testing.assert_array_equal(joined(recording.blocks(100)), x[:, :280])
    assert f"truncated: rx_ch10{suffix} has only 280" in recording.summary


def test_several_short_columns_are_snapshots_unless_elements_counts_the_files(tmp_path):
    paths = [tmp_path / f"{number}.npy" for number in range(4)]
    for path, row in zip(paths, X, strict=True):
        np.save(path, row[:64, None])

    assert [(each.elements, each.snapshots) for each in open_recordings(paths)] == [(64, 1)] * 4
    np.testing.assert_array_equal(joined(opened(*paths, elements=4).blocks()), X[:, :64])


def test_a_missing_channel_file_is_not_taken_for_interleaved_samples(tmp_path):
    paths = [tmp_path / f"ch{channel}.dat" for channel in range(3)]
    for path in paths:
        X.T.tofile(path)

    with pytest.raises(ValueError, match=r"--elements is 4, but this is 3 channels.*--layout"):
        opened(*paths, dtype="cf32_le", elements=4)
    assert len(open_recordings(paths, FileOptions(4, "cf32_le", "interleaved"))) == 3


@pytest.mark.parametrize(
    ("options", "asked", "not_asked"),
    [({}, "--elements.*--dtype", "--sample-rate"), ({"elements": 4}, "--dtype", "--elements")],
)
def test_bare_samples_ask_only_for_what_decoding_needs(tmp_path, options, asked, not_asked):
    X.T.tofile(tmp_path / "x.cf32")
    with pytest.raises(ValueError, match=asked) as refusal:
        opened(tmp_path / "x.cf32", **options)
    assert not_asked not in str(refusal.value)


@pytest.mark.parametrize("block", [None, 7])
def test_snapshots_marked_nan_become_counted_gaps(tmp_path, caplog, block):
    x = X.copy()
    x[2, 100:130], x[0, -1] = np.nan, complex(0, np.nan)
    np.save(tmp_path / "x.npy", x)

    blocks = list(opened(tmp_path / "x.npy").blocks(block))

    np.testing.assert_array_equal(joined(blocks), np.delete(X, [*range(100, 130), -1], axis=1))
    assert runs(blocks) == [(0, 100), (130, 1499), (1500, 1500)]
    assert blocks[-1].header.end
    assert "NaN, and count as lost: 31" in caplog.text


def test_integers_taken_for_floats_point_to_dtype(tmp_path):
    as_int16(X).tofile(tmp_path / "x.dat")
    with pytest.raises(ValueError, match=r"x\.dat: .*--dtype"):
        list(opened(tmp_path / "x.dat", elements=4, dtype="cf32_le").blocks())


def test_rate_and_frequency_can_be_supplied(tmp_path):
    X.T.tofile(tmp_path / "x")
    (block,) = opened(tmp_path / "x", elements=4, dtype="cf32_le", sample_rate_hz=2e6, center_frequency_hz=9e8).blocks()
    assert (block.header.sample_rate_hz, block.header.center_frequency_hz) == (2e6, 9e8)


@pytest.mark.parametrize(
    ("name", "cut_bytes", "whole"),
    [
        ("interleaved.cf32", 5, 1499),
        ("wide.npy", 81, 1489),
        ("tall.npy", 65, 1498),
        ("wide.mat", 17, 1498),
        ("short.wav", 17, 1498),
        ("attached.dat", 33, 1498),
        ("attached.dat", 24_100, 750),
        ("detached.dat", 32, 1499),
        ("frames.iqf", 9, 1498),
        ("plain.sigmf-meta", 1, 1499),
    ],
)
def test_a_truncated_file_gives_its_whole_snapshots_and_says_so(tmp_path, name, cut_bytes, whole):
    paths, options = save_every_way(tmp_path, X)[name]
    paths[-1].write_bytes(paths[-1].read_bytes()[:-cut_bytes])

    recording = opened(*paths, **options)

    np.testing.assert_array_equal(joined(recording.blocks()), X[:, :whole])
    assert "truncated" in recording.summary


@pytest.mark.parametrize("name", ["major.bin", "wide73.mat"])
def test_a_truncated_file_that_cannot_be_saved_says_why(tmp_path, name):
    paths, options = save_every_way(tmp_path, X)[name]
    paths[-1].write_bytes(paths[-1].read_bytes()[:-40])
    with pytest.raises(ValueError, match="truncated"):
        opened(*paths, **options)


@pytest.mark.parametrize(
    ("arrays", "variable", "cause"),
    [
        ({"a": X, "b": X}, None, "--variable one of 'a', 'b'"),
        ({"a": X}, "c", "no variable 'c'; give --variable one of 'a'"),
        ({"a": X, "r": X.real}, "r", "'r' is not a complex array"),
        ({"r": X.real, "o": np.array([None, {}])[1:]}, None, "no complex array, only 'r', 'o'"),
    ],
)
@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_a_variable_is_never_guessed(tmp_path, suffix, arrays, variable, cause):
    path = tmp_path / f"x{suffix}"
    np.savez(path, **arrays) if suffix == ".npz" else scipy.io.savemat(path, arrays)
    with pytest.raises(ValueError, match=cause):
        opened(path, variable=variable)


@pytest.mark.parametrize(("form", "subtype"), [("WAV", "PCM_24"), ("WAVEX", "PCM_32"), ("RF64", "PCM_16")])
def test_wav_variants(tmp_path, form, subtype):
    soundfile.write(tmp_path / "x.wav", as_int16(X), 96000, subtype, format=form)

    recording = opened(tmp_path / "x.wav")

    np.testing.assert_array_equal(joined(recording.blocks(400)), X)
    assert (recording.sample_rate_hz, recording.notes) == (96000, [])


@pytest.mark.parametrize("form", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_a_wav_file_that_its_recorder_never_closed(tmp_path, form, subtype):
    with soundfile.SoundFile(tmp_path / "open.wav", "w", 96000, 8, subtype, format=form) as recorder:
        recorder.write(as_int16(X) if subtype.startswith("PCM") else as_int16(X) / 32768)
        (tmp_path / "x.wav").write_bytes((tmp_path / "open.wav").read_bytes()[:-1])

    recording = opened(tmp_path / "x.wav")

    np.testing.assert_array_equal(joined(recording.blocks(400)), X[:, :-1])
    assert "truncated" in recording.summary


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_truncated_npz_gives_its_whole_snapshots(tmp_path, save):
    save(path := tmp_path / "x.npz", fs=1e6, first=X, iq=np.asfortranarray(X))
    intact = path.read_bytes()
    for kept, least in ((len(intact) - 40, 1500), (len(intact) * 3 // 4, 600)):
        path.write_bytes(intact[:kept])
        recording = opened(path, variable="iq")

        assert least <= recording.snapshots <= least + 300
        np.testing.assert_array_equal(joined(recording.blocks()), X[:, : recording.snapshots])
        assert "truncated" in recording.summary
    path.write_bytes(intact[: len(intact) // 4])
    with pytest.raises(ValueError, match=r"truncated.*no variable 'iq'"):
        opened(path, variable="iq")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_no_cut_after_its_array_harms_an_npz(tmp_path, save):
    save(path := tmp_path / "x.npz", iq=X[:, :9], fs=1e6)
    intact = path.read_bytes()
    for kept in range(intact.index(b"PK\x03\x04", 1), len(intact)):
        path.write_bytes(intact[:kept])
        np.testing.assert_array_equal(joined(opened(path).blocks()), X[:, :9], err_msg=str(kept))


def test_mistakes_name_their_cause(tmp_path, monkeypatch):
    scipy.io.wavfile.write(tmp_path / "odd.wav", 8000, as_int16(X)[:, :3])
    np.save(tmp_path / "real.npy", X.real)
    np.save(tmp_path / "one.npy", X[0])
    (tmp_path / "empty.npy").touch()
    (tmp_path / "x.npy.gz").write_bytes(b"\x1f\x8b")
    causes = {"odd.wav": "two audio channels", "real.npy": "complex IQ", "one.npy": "it has 1; give the files of all"}
    causes |= {"empty.npy": "is empty", "x.npy.gz": "compressed", ".": "is a folder", "absent.npy": "No such file"}
    for name, cause in causes.items():
        with pytest.raises((ValueError, OSError), match=cause):
            opened(tmp_path / name)

    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(ValueError, match="pip install soundfile"):
        opened(tmp_path / "odd.wav")


def test_a_meta_file_shows_its_overflow_and_retune_even_if_left_open(tmp_path):
    first, second = X[:, :1000], X[:, 1000:]
    (tmp_path / "x.dat").write_bytes(
        meta_header(first, 0.25, rx_freq=9e8)
        + first.T.tobytes()
        + meta_header(second, 0.2513, closed=False, rx_freq=8e8)
        + second.T.tobytes()
    )

    blocks = list(opened(tmp_path / "x.dat").blocks())

    np.testing.assert_array_equal(joined(blocks), X)
    assert places(blocks) == [(0, 1000, False), (1300, 500, True)]
    assert [block.header.center_frequency_hz for block in blocks] == [9e8, 8e8]
    assert blocks[1].header.time_ns == START_S * 10**9 + 251_300_000


def test_a_meta_file_s_stale_times_are_not_taken_for_overflows(tmp_path):
    # As GNU Radio 3.10 writes them: tags end the segments of 7 and 180, and the size limit those of 300.
    segments = [(0, 7, 0.5), (7, 307, 0.5), (307, 487, 0.5003), (487, 787, 0.5003), (787, 1000, 0.5006)]
    parts = [(X[:, start:stop], time_s) for start, stop, time_s in [*segments, (1000, 1500, 0.50125)]]
    (tmp_path / "x.dat").write_bytes(b"".join(meta_header(x, time_s) + x.T.tobytes() for x, time_s in parts))

    blocks = list(opened(tmp_path / "x.dat").blocks())

    assert runs(blocks) == [(0, 1000), (1250, 1750)]
    assert {block.header.time_ns - 1000 * block.header.sample_index for block in blocks} == {
        START_S * 10**9 + 5 * 10**8
    }


def test_kraken_files_skip_calibration_and_padding_and_show_dropped_frames(tmp_path):
    x = scene(5, 3000)
    frames = {
        8: kraken_frame(x[:, :1000], 8),
        9: kraken_frame(np.ones((5, 64), np.complex64), 9, frame_type=3, noise_source=1),
        10: kraken_frame(x[:, :1000], 10, synchronised=0),
        11: kraken_frame(x[:, 1000:2000], 11),
        12: kraken_frame(x[:, 2000:], 13),
    }
    for number, frame in frames.items():
        (tmp_path / f"run_{number}.iqf").write_bytes(frame + bytes(262_144))

    recording = opened(*sorted(tmp_path.iterdir()))
    blocks = list(recording.blocks())

    np.testing.assert_array_equal(joined(blocks), x)
    assert places(blocks) == [(8000, 1000, True), (11000, 1000, False), (13000, 1000, True)]
    assert (recording.sample_rate_hz, recording.center_frequency_hz) == (1e6, 433e6)
    assert blocks[0].header.time_ns == START_S * 10**9 + 8_000_000
    assert "skipped: 2" in recording.summary
    assert "--array circle" in recording.summary


@needs_shared
@pytest.mark.parametrize("name", ["meta_attached.dat", "meta_detached.dat", "meta_detached.dat.hdr"])
def test_meta_files_that_gnu_radio_wrote(name):
    folder = SHARED / "formats/gnuradio"
    blocks = list(opened(folder / name).blocks())

    np.testing.assert_array_equal(joined(blocks), np.fromfile(folder / "raw_interleaved.cf32", "<c8").reshape(-1, 8).T)
    assert places(blocks) == [(0, 1000, False), (1000, 1000, False), (2000, 48, True)]
    header = blocks[1].header
    assert (header.time_ns, header.sample_rate_hz, header.center_frequency_hz) == (1700000000251000000, 1e6, 915e6)


@needs_shared
def test_a_file_that_matlab_wrote():
    path = SHARED / "recordings/iitp-wifi-ula4/csi.mat"
    with pytest.raises(ValueError, match=r"\(242, 4, 30\).*--elements"):
        opened(path)

    expected = scipy.io.loadmat(path)["csi"].transpose(1, 2, 0).reshape(4, -1)
    np.testing.assert_array_equal(joined(opened(path, elements=4).blocks()), expected.astype(np.complex64))
