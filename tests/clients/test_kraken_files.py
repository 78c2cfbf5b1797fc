"""What the headers of a KrakenSDR's recorded frames say, and what lies between the frames."""

import numpy as np
import pytest

from doastream.dsp.flags import Flag
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings
from tests.clients.captures import joined, kraken_frame, opened, scene
from tests.shared import SHARED, needs_shared

X = scene(5, 1000)


@pytest.fixture
def recorded(tmp_path):
    def recorded(*pieces):
        (tmp_path / "run.iqf").write_bytes(b"".join(pieces))
        return opened(tmp_path / "run.iqf")

    return recorded


def clipping(recording):
    reducer = Reducer(PipelineSettings())
    return [Flag.CLIPPING in hop.header.flags for block in recording.blocks() for hop in reducer.push(block)]


def test_only_the_frames_with_a_channel_s_overdrive_bit_are_flagged(recorded):
    recording = recorded(*(kraken_frame(X, 2 * place, clipped=bits) for place, bits in enumerate([0, 0b1010, 1 << 5])))

    assert clipping(recording) == [False, True, False]
    assert "channels [1, 3] clip" in recording.summary


@needs_shared
def test_a_recording_that_clipped_before_the_firmware_s_filter_is_flagged():
    assert set(clipping(opened(SHARED / "faults/kraken-clipped.iqf"))) == {True}


@pytest.mark.parametrize("padding", [0, 3, 262_144, 3_000_000])
def test_files_that_were_joined_with_their_padding_are_read_whole(recorded, padding):
    recording = recorded(kraken_frame(X, 0), bytes(padding), kraken_frame(2 * X, 1), bytes(padding))

    np.testing.assert_array_equal(joined(list(recording.blocks())), np.hstack([X, 2 * X]))
    assert len(recording.notes) == 1


def test_what_is_left_out_is_said(recorded):
    first, second = kraken_frame(X, 0), kraken_frame(X, 1)

    assert f"the last {len(second):,} bytes of run.iqf begin no frame" in recorded(first, b"?", second[1:]).summary
    assert "ends inside a header" in recorded(first, second[:2]).summary
    assert "missing between these: 6" in recorded(first, kraken_frame(X, 7, frame_type=3)).summary
