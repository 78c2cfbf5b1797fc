"""Files of one channel each, which their recorders cut into segments at different places."""

import numpy as np
import pytest

from tests.clients.captures import joined, meta_header, opened, runs, scene, write_sigmf
from tests.shared import SHARED, needs_shared

X = scene()


def channel_files(folder, spans_by_channel, **fields):
    """Write each channel's spans of sample indices as its captures."""
    metas = []
    for channel, spans in enumerate(spans_by_channel):
        starts = np.cumsum([0] + [stop - start for start, stop in spans]).tolist()
        captures = [
            {"core:sample_start": at, "core:global_index": start} | fields.get(f"ch{channel}_at_{start}", {})
            for at, (start, _) in zip(starts, spans, strict=False)
        ]
        samples = np.concatenate([X[channel, start:stop] for start, stop in spans])
        metas.append(write_sigmf(folder / f"ch{channel}", samples, captures=captures))
    return metas


def test_sigmf_captures_that_begin_at_different_places_lose_nothing(tmp_path):
    spans = [[(0, 1500)], [(0, 400), (400, 1500)], [(0, 7), (7, 900), (900, 1500)], [(0, 400), (400, 1500)]]

    recording = opened(*channel_files(tmp_path, spans))

    np.testing.assert_array_equal(joined(recording.blocks(333)), X)
    assert (recording.snapshots, recording.notes) == (1500, [])


def test_gnu_radio_segments_of_different_sizes_lose_nothing(tmp_path):
    for channel, size in enumerate([400, 1500, 1000, 750]):
        pieces = [(start, X[channel : channel + 1, start : start + size]) for start in range(0, 1500, size)]
        (tmp_path / f"ch{channel}.dat").write_bytes(
            b"".join(meta_header(x, at / 1e6) + x.tobytes() for at, x in pieces)
        )

    blocks = list(opened(*tmp_path.iterdir()).blocks())

    np.testing.assert_array_equal(joined(blocks), X)
    assert runs(blocks) == [(0, 1500)]


def test_an_overflow_in_one_channel_is_a_gap_in_all_and_shifts_none(tmp_path):
    spans = [[(0, 1500)], [(0, 400), (450, 1500)], [(20, 1500)], [(0, 1000), (1100, 1500)]]

    recording = opened(*channel_files(tmp_path, spans))
    blocks = list(recording.blocks())

    assert runs(blocks) == [(20, 400), (450, 1000), (1100, 1500)]
    np.testing.assert_array_equal(joined(blocks), X[:, np.r_[20:400, 450:1000, 1100:1500]])
    assert "not in every file, and are left out: up to 170" in recording.summary


def test_one_channel_s_overload_marks_the_snapshots_that_it_covers(tmp_path):
    spans = [[(0, 1500)], [(0, 400), (400, 600), (600, 1500)]]
    blocks = opened(*channel_files(tmp_path, spans, ch1_at_400={"doastream:clipped": True})).blocks()

    assert [(each.snapshots, each.header.clipped) for each in blocks] == [(400, False), (200, True), (900, False)]


def test_a_channel_that_retunes_alone_is_refused(tmp_path):
    at_900, at_800 = {"core:frequency": 9e8}, {"core:frequency": 8e8}
    metas = channel_files(tmp_path, [[(0, 1500)], [(0, 400), (400, 1500)]], ch0_at_0=at_900, ch1_at_400=at_800)

    with pytest.raises(ValueError, match="at snapshot 400 their frequencies are 900000000 and 800000000 Hz"):
        opened(*metas)


@needs_shared
@pytest.mark.parametrize("folder", ["sigmf-segments", "gnuradio-segments"])
def test_files_that_sigmf_python_and_gnu_radio_wrote(folder):
    assert runs(opened(*(SHARED / "faults" / folder).iterdir()).blocks()) == [(0, 16_384)]
