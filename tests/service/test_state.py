import errno
import os

import pytest

from doastream.service.pipeline.follower.saved_coupling import SavedCoupling
from doastream.service.pipeline.settings import PipelineSettings
from doastream.service.worker.state_folder import StateFolder

COUPLING = SavedCoupling.model_validate_json("""
{"v": 1, "taps": 2, "information": [[4, 0], [0, 4]], "information_mean": [1, -1], "snapshots": 1000, "array":
 {"channels": [0, 1, 2, 3], "invert_iq": false, "calibration_crc32": null, "spacing_wavelengths": 0.5,
  "center_frequency_hz": null}}""")

SETTINGS_V1 = """
{"v": 1, "configured": {"number": 0, "defaults": {"hop": 100}, "streams": {}},
 "current": {"number": 3, "defaults": {"hop": 100},
             "streams": {"roof": {"hop": 200, "heading_deg": 10, "spacing": 0.4}}}}
"""


def saved(state, stream, coupling=COUPLING):
    state.save_coupling(stream, coupling)
    state.remove_coupling("nothing")  # Waits its turn at the disk.


@pytest.mark.parametrize(
    ("configured", "number", "expected"),
    [
        ({"hop": 100}, 3, {"hop": 200, "heading_deg": 10, "spacing": 0.4}),
        ({"hop": 100, "sources": 2}, 4, {"hop": 200, "heading_deg": 10, "spacing": 0.4, "sources": 2}),
        ({"hop": 300}, 4, {"hop": 300, "heading_deg": 10, "spacing": 0.4}),
        ({"hop": 100, "spacing_m": 0.1}, 4, {"hop": 200, "heading_deg": 10, "spacing_m": 0.1}),
        ({"hop": 100, "window": 300}, 4, {"hop": 100, "window": 300, "heading_deg": 10, "spacing": 0.4}),
    ],
)
def test_changes_outlive_a_restart_until_their_field_is_configured_anew(tmp_path, configured, number, expected):
    (tmp_path / "settings.json").write_text(SETTINGS_V1)
    for _ in range(2):
        current = StateFolder(tmp_path).load_settings(PipelineSettings.from_tables(configured, {}))
        assert (current.number, current.for_stream("roof").model_dump(exclude_defaults=True)) == (number, expected)


@pytest.mark.parametrize("content", [b"", b"\xff\x00", b'{"v": 1, "taps"', b'{"v": 2}'])
def test_an_unreadable_file_is_set_aside_and_reported(tmp_path, content):
    state = StateFolder(tmp_path)
    saved(state, "roof")
    (tmp_path / "coupling/roof.json").write_bytes(content)
    assert state.load_coupling("roof") is None
    (aside,) = (tmp_path / "coupling").iterdir()
    assert aside.read_bytes() == content
    assert aside.name in state.problems[0]


def test_a_full_disk_keeps_the_last_good_file_and_is_reported_until_it_passes(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    state, newer = StateFolder(tmp_path), COUPLING.model_copy(update={"snapshots": 2000.0})
    saved(state, "roof")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        saved(state, "roof", newer)
    assert state.load_coupling("roof") == COUPLING
    assert "No space left" in state.problems[0]
    saved(state, "roof", newer)
    assert (state.load_coupling("roof"), state.problems) == (newer, [])


def test_removing_a_stream_takes_its_subbands_and_no_other(tmp_path):
    state = StateFolder(tmp_path)
    for stream in ("roof", "roof.low", "roof2"):
        saved(state, stream)
    state.remove_coupling("roof")
    assert [path.name for path in (tmp_path / "coupling").iterdir()] == ["roof2.json"]


def test_a_folder_serves_one_worker_at_a_time(tmp_path):
    first, second, third = (StateFolder(tmp_path / "new") for _ in range(3))
    first.claim()
    with pytest.raises(OSError, match="its own --state-dir"):
        second.claim()
    first.close()
    third.claim()
    assert third.problems == []


def test_a_folder_that_cannot_be_made_is_reported_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    state = StateFolder(tmp_path / "file/state")
    state.claim()
    assert "cannot save" in state.problems[0]
