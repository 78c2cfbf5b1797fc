import json

import numpy as np
import pytest

from doastream.clients.files.formats import open_recordings
from doastream.clients.offline import OfflineRun
from doastream.service.pipeline.settings import StreamSettings
from tests.clients.captures import START_S, joined, opened, places, scene, write_archive, write_sigmf
from tests.shared import SHARED, needs_shared

X = scene()
AT_START = {"core:sample_start": 0}


def line(*y_m):
    return [{"point": [0, y, 0]} for y in y_m]


@pytest.mark.parametrize(
    "name", ["ci8", "cu8", *(f"c{n}_{e}" for n in ("f32", "f64", "i16", "u16", "i32", "u32") for e in ("le", "be"))]
)
def test_every_complex_datatype_has_a_full_scale_of_one(tmp_path, name):
    bits = int(name[2:].split("_")[0])
    stored = np.dtype(f"{'>' if name.endswith('be') else '<'}{name[1]}{bits // 8}")
    values = np.ascontiguousarray(X.T).view(np.float32).astype(float)
    if name[1] != "f":
        zero = {"i": 0, "u": 127.5 if bits == 8 else 2 ** (bits - 1)}[name[1]]
        values = np.round(values * (zero or 2 ** (bits - 1)) + zero)

    samples = joined(opened(write_sigmf(tmp_path / "x", values.astype(stored), name, 4)).blocks())

    np.testing.assert_allclose(samples, X, atol=0.006 if bits == 8 else 0)
    assert abs((samples - X).mean()) < 2e-4  # An offset common to all channels would look like a source at 0°.


def test_captures_keep_their_gaps_pauses_retunes_and_times(tmp_path):
    captures = [
        {**AT_START, "core:frequency": 9e8, "core:datetime": "2023-11-14T22:13:20.123456789Z"},
        {"core:sample_start": 300, "core:frequency": 9e8, "core:datetime": "2023-11-14T22:13:20.123757Z"},
        {"core:sample_start": 600, "core:frequency": 8e8, "core:datetime": "2023-11-14T22:13:25Z"},
        {"core:sample_start": 900, "core:global_index": 1000},
    ]
    meta = write_sigmf(tmp_path / "x", X.T, channels=4, captures=captures, core__sample_rate=1e6)

    blocks = list(opened(meta).blocks(400))

    assert places(blocks) == [
        (0, 300, False),
        (300, 300, True),
        (600, 300, False),
        (1000, 400, False),
        (1400, 200, True),
    ]
    assert [block.header.center_frequency_hz for block in blocks] == [9e8, 9e8, 8e8, None, None]
    assert [block.header.time_ns - START_S * 10**9 for block in blocks[:3]] == [123456789, 123757000, 5 * 10**9]


@pytest.mark.parametrize("first_start", [0, 7000])
def test_a_foreign_dataset_with_headers_and_an_offset(tmp_path, first_start):
    captures = [{"core:sample_start": first_start + start, "core:header_bytes": 4} for start in (0, 500)]
    data = b"head" + X[:, :500].T.tobytes() + b"head" + X[:, 500:].T.tobytes() + b"end"
    write_sigmf(
        tmp_path / "x", data, "cf32_le", 4, captures, core__dataset="x.bin", core__trailing_bytes=3, core__offset=7000
    )
    (tmp_path / "x.sigmf-data").rename(tmp_path / "x.bin")

    blocks = list(opened(tmp_path / "x.bin").blocks())

    np.testing.assert_array_equal(joined(blocks), X)
    assert places(blocks) == [(7000, 500, False), (7500, 1000, True)]


def test_one_file_of_64_channels_equals_64_files_in_every_wrapping(tmp_path):
    x, folder = scene(64, 50), tmp_path / "channels"
    folder.mkdir()
    metas = [write_sigmf(folder / f"ch{channel}", row) for channel, row in enumerate(x)]
    loose = write_archive(tmp_path / "loose.sigmf", sorted(folder.iterdir()))
    collection = folder / "all.sigmf-collection"
    streams = [{"name": meta.stem, "hash": ""} if index % 2 else [meta.stem, ""] for index, meta in enumerate(metas)]
    collection.write_text(json.dumps({"collection": {"core:version": "1.2.5", "core:streams": streams[::-1]}}))
    collected = write_archive(tmp_path / "collected.sigmf", folder.iterdir())

    for paths in ([write_sigmf(tmp_path / "whole", x.T, channels=64)], sorted(metas), [loose]):
        np.testing.assert_array_equal(joined(opened(*paths).blocks()), x)
    for paths in ([collection], [collected], list(folder.iterdir())):
        np.testing.assert_array_equal(joined(opened(*paths).blocks()), x[::-1])


def test_an_archive_of_several_recordings_keeps_them_apart(tmp_path):
    for name, gain in (("a", 1), ("b", 2)):
        write_sigmf(tmp_path / name, gain * X.T, channels=4)
    archive = write_archive(tmp_path / "both.sigmf", sorted(tmp_path.iterdir()))

    assert len(open_recordings([archive])) == 2
    np.testing.assert_array_equal(joined(opened(archive, variable="b").blocks()), 2 * X)
    with pytest.raises(ValueError, match="--variable"):
        opened(archive)


def test_a_truncated_archive_gives_its_whole_snapshots(tmp_path):
    meta = write_sigmf(tmp_path / "x", X.T, channels=4)
    archive = write_archive(tmp_path / "x.sigmf", [meta, meta.with_suffix(".sigmf-data")])
    packed = archive.read_bytes()
    archive.write_bytes(packed[: packed.index(X.T.tobytes()) + 32 * 100])

    recording = opened(archive)

    np.testing.assert_array_equal(joined(recording.blocks()), X[:, :100])
    assert "truncated" in recording.summary


def test_the_spatial_extension_orders_phases_and_spaces_the_files(tmp_path):
    for name, first, offset_deg in (("a", 2, 90.0), ("b", 0, 0.0)):
        capture = {**AT_START, "core:frequency": 3e9, "spatial:phase_offset": offset_deg}
        capture["spatial:element_geometry"] = line(0, 0.04, 0.08, 0.12)
        pair = X[first : first + 2].T * np.complex64(1j if offset_deg else 1)
        write_sigmf(tmp_path / name, pair, channels=2, captures=[capture], spatial__channel_index=first)

    recording = opened(*tmp_path.iterdir())

    np.testing.assert_allclose(joined(recording.blocks()), X, atol=1e-7)
    assert (recording.spacing_m, recording.notes) == (pytest.approx(0.04), [])


def test_geometry_needs_a_frequency_and_positions_that_make_an_array(tmp_path):
    def placed(geometry):
        return write_sigmf(
            tmp_path / "x", X.T, channels=4, captures=[{**AT_START, "spatial:element_geometry": geometry}]
        )

    with pytest.raises(ValueError, match="--center-frequency"):
        opened(placed(line(0, 1, 2, 3)))
    assert "numbered from the left" in opened(placed(line(3, 2, 1, 0)), center_frequency_hz=1e8).summary
    assert opened(placed([{"unknown": True}] * 4)).spacing_m is None
    with pytest.raises(ValueError, match=r"same place.*--ignore-geometry"):
        opened(placed(line(0, 1, 1, 4)))
    assert "placed within 0 × 4 × 0 m" in opened(placed(line(0, 1, 2, 4)), center_frequency_hz=1e8).summary
    assert opened(placed(line(0, 1, 2, 4)), ignore_geometry=True).array == (None, None)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("channels", [None, (0, 2, 4, 6), (5, 4, 3, 2)])
def test_the_angle_is_the_azimuth_however_the_elements_are_numbered_or_picked(tmp_path, direction, channels):
    y_m, azimuth_deg = direction * 0.2 * np.arange(8), 25.0
    # Azimuth grows clockwise from +x, so the source lies towards -y. The wavelength is 1 m.
    x = np.outer(np.exp(-2j * np.pi * y_m * np.sin(np.deg2rad(azimuth_deg))), X[0]) + scene(8, seed=1).real[::-1] * 1e-4
    capture = {**AT_START, "core:frequency": 299_792_458.0, "spatial:element_geometry": line(*y_m)}
    recording = opened(write_sigmf(tmp_path / "x", x.T.astype("<c8"), channels=8, captures=[capture]))

    *_, last = OfflineRun(recording, StreamSettings(channels=channels, sources=1, taps=1)).estimates()

    assert last.sources[0].angle_deg == pytest.approx(azimuth_deg, abs=0.05)


def test_calibration_captures_are_skipped_without_counting_as_loss(tmp_path):
    captures = [AT_START, {"core:sample_start": 100, "spatial:calibration": {}}, {"core:sample_start": 500}]
    blocks = opened(write_sigmf(tmp_path / "x", X.T, channels=4, captures=captures)).blocks()
    assert places(blocks) == [(0, 100, True), (500, 1000, True)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_metadata_saved_by_a_windows_editor(tmp_path, encoding):
    meta = write_sigmf(tmp_path / "x", X.T, channels=4, core__sample_rate="2e6")
    meta.write_text(meta.read_text(), encoding)
    assert opened(meta).sample_rate_hz == 2e6


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"core__dataset": "../x.bin"}, "only a file in the same folder"),
        ({"core__metadata_only": True}, "metadata alone"),
        ({"core__sample_rate": "fast"}, "global core:sample_rate"),
        ({"datatype": "cf32"}, "'cf32' is not a sample type"),
        ({"captures": [{"core:sample_start": 9}, AT_START]}, "not sorted"),
        ({"captures": [{**AT_START, "core:datetime": "01/02/2024"}]}, "captures 0 core:datetime"),
        ({"doastream__v": 3}, "doastream:v"),
    ],
)
def test_bad_metadata_names_its_cause(tmp_path, fields, cause):
    with pytest.raises(ValueError, match=cause):
        opened(write_sigmf(tmp_path / "x", X.T, channels=4, **fields))


def test_files_of_different_captures_are_not_joined(tmp_path):
    metas = [write_sigmf(tmp_path / f"ch{n}", X[n], core__sample_rate=1e6 * (n + 1)) for n in range(2)]
    with pytest.raises(ValueError, match="not channels of one capture"):
        opened(*metas)


@needs_shared
def test_the_sigmf_logo_is_refused_because_it_is_real():
    with pytest.raises(ValueError, match=r"real \(ri16_le\)"):
        opened(SHARED / "recordings/sigmf-logo/sigmf_logo.sigmf-meta")
