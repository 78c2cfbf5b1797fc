"""SigMF as other programs write it, and as hours of bursts make it."""

import gzip
import json
import lzma
import tracemalloc
import zipfile

import numpy as np
import pytest
import sigmf

from doastream.clients.files.formats import open_recordings
from tests.clients.captures import START_S, joined, opened, places, scene, write_archive, write_sigmf
from tests.clients.command_line import doastream
from tests.shared import SHARED, needs_shared

X = scene()


@pytest.mark.parametrize("moved", [False, True])
def test_a_collection_that_sigmf_python_made_from_full_paths(tmp_path, moved):
    (folder := tmp_path / "capture").mkdir()
    metas = [str(write_sigmf(folder / f"ch{channel}", row)) for channel, row in enumerate(X)]
    sigmf.SigMFCollection(metas).tofile(folder / "all")
    folder = folder.rename(tmp_path / "elsewhere") if moved else folder

    for paths in ([folder / "all.sigmf-collection"], folder.iterdir()):
        np.testing.assert_array_equal(joined(opened(*paths).blocks()), X)


def test_a_collection_reaches_no_file_outside_its_folder(tmp_path):
    (folder := tmp_path / "capture").mkdir()
    outside = [write_sigmf(tmp_path / f"ch{channel}", X[channel]).with_suffix("") for channel in range(2)]
    for names in (map(str, outside), (f"../{path.name}" for path in outside)):
        streams = [{"name": name, "hash": ""} for name in names]
        (folder / "all.sigmf-collection").write_text(json.dumps({"collection": {"core:streams": streams}}))

        with pytest.raises(ValueError, match=r"'ch0\.sigmf-meta' is missing"):
            opened(folder / "all.sigmf-collection")


@pytest.mark.parametrize(
    ("moment", "time_ns"),
    [
        ("2016-12-31T23:59:60.25Z", 1_483_228_800_250_000_000),
        (START_S, START_S * 10**9),
        (START_S + 0.5, START_S * 10**9 + 5 * 10**8),
        (START_S * 1000 + 7, START_S * 10**9 + 7 * 10**6),
        (START_S * 10**9 + 1, START_S * 10**9 + 1),
        (12, None),
    ],
)
def test_leap_seconds_and_numbers_as_times(tmp_path, moment, time_ns):
    recording = opened(write_sigmf(tmp_path / "x", X.T, channels=4, captures=[{"core:datetime": moment}]))

    assert next(recording.blocks()).header.time_ns == time_ns
    assert ("no Unix time" in recording.summary) == (time_ns is None)


@pytest.mark.parametrize("suffix", ["gz", "xz", "zip"])
def test_compressed_archives(tmp_path, suffix):
    meta = write_sigmf(tmp_path / "x", X.T, channels=4)
    files, path = [meta, meta.with_suffix(".sigmf-data")], tmp_path / f"x.sigmf.{suffix}"
    if suffix == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in files:
                archive.write(file, f"x/{file.name}")
    else:
        compress = gzip.compress if suffix == "gz" else lzma.compress
        path.write_bytes(compress(write_archive(tmp_path / "x.sigmf", files).read_bytes()))

    np.testing.assert_array_equal(joined(opened(path).blocks()), X)
    assert not opened(path).notes

    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    if suffix == "zip":
        with pytest.raises(ValueError, match="truncated"):
            opened(path)
    else:
        recording = opened(path)
        assert 500 < recording.snapshots < 1500
        np.testing.assert_array_equal(joined(recording.blocks()), X[:, : recording.snapshots])
        assert "truncated" in recording.summary


def test_a_kraken_s_uncalibrated_captures_are_skipped_and_counted(tmp_path):
    states = [(0, 1, False), (100, 4, False), (600, 4, True), (650, 2, False), (700, 4, False)]
    captures = [
        {"core:sample_start": start, "krakensdr:phase_state": state, "krakensdr:noise_source": noise}
        for start, state, noise in states
    ]
    recording = opened(write_sigmf(tmp_path / "x", X.T, channels=4, captures=captures))

    assert places(recording.blocks()) == [(100, 500, True), (700, 800, True)]
    assert "uncalibrated skipped: 2, with 150 snapshots" in recording.summary
    assert "noise source skipped: 1, with 50 snapshots" in recording.summary
    with pytest.raises(ValueError, match=r"no whole snapshot.*uncalibrated"):
        opened(write_sigmf(tmp_path / "x", X.T, channels=4, captures=captures[:1]))


@needs_shared
def test_an_archive_of_the_kraken_suite_gives_its_one_source():
    lines = doastream("estimate", SHARED / "faults/kraken-suite.sigmf", "--hop", 2048, "--json").out.splitlines()

    angles_deg = [[source["angle_deg"] for source in json.loads(line)["sources"]] for line in lines]
    assert angles_deg == [pytest.approx([20], abs=0.1)] * 8


def test_the_parts_of_a_long_recording_come_in_order(tmp_path):
    metas = [write_sigmf(tmp_path / name, X.T, channels=4) for name in ("site", "site-2", "site-10")]

    assert [each.name for each in open_recordings(sorted(metas))] == [meta.name for meta in metas]


def test_memory_does_not_grow_with_the_number_of_captures(tmp_path):
    count = 30_000
    captures = [
        {"core:sample_start": number, "core:global_index": 9 * number, "core:datetime": "2023-11-14T22:13:20.5Z"}
        for number in range(count)
    ]
    meta = write_sigmf(tmp_path / "x", np.ones((count, 2), np.complex64), channels=2, captures=captures)

    tracemalloc.start()
    recording = opened(meta)
    first = next(recording.blocks())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert (recording.snapshots, first.snapshots) == (count, 1)
    assert peak_bytes < 5 << 20
    assert [segment.sample_index for segment in recording.segments] == list(range(0, 9 * count, 9))


def test_metadata_has_no_limit_of_size(tmp_path):
    meta = write_sigmf(tmp_path / "x", X.T, channels=4)
    opening, note = meta.read_text().removesuffix("]}"), json.dumps({"core:comment": "x" * 2**16})
    with meta.open("w") as file:
        file.writelines([opening, *[note + ","] * 4200, note, "]}"])

    np.testing.assert_array_equal(joined(opened(meta).blocks()), X)
    meta.unlink()
