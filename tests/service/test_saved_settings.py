"""A setting that the service has confirmed outlives it, and one that it cannot keep is refused or flagged."""

import subprocess

import pytest

from doastream.service.pipeline.settings import PipelineSettings
from doastream.service.worker.state_folder import StateFolder
from tests.running import DOASTREAM, eventually, running
from tests.service.radio import Radio, angles_of

REVERSE = {"reverse_channels": True}


def angle_and_flags(service, stream="roof"):
    estimate = Radio(service, stream, angles_deg=[20]).measure()
    return pytest.approx(*angles_of(estimate), abs=0.2), estimate["flags"]


def state_problems(service):
    return service.get("/v1/status")["pairs"][0]["worker"]["state_problems"]


def test_a_change_that_cannot_be_saved_is_refused_and_stays_named(tmp_path):
    (tmp_path / "settings.json.part").symlink_to("/dev/full")
    with running(state_dir=tmp_path) as service:
        refusal = service.client.patch("/v1/streams/roof/settings", json=REVERSE)
        assert refusal.status_code == 507
        assert "No space left" in refusal.json()["detail"]
        assert angle_and_flags(service) == (20, [])
        eventually((tmp_path / "coupling/roof.json").exists, 60)
        assert "cannot save the settings" in state_problems(service)[0]

        (tmp_path / "settings.json.part").unlink()
        service.client.patch("/v1/streams/roof/settings", json=REVERSE).raise_for_status()
        assert state_problems(service) == []
        service.child("worker").kill()
    with running(state_dir=tmp_path) as service:
        assert angle_and_flags(service) == (-20, [])


def test_an_edit_of_the_file_takes_only_the_field_in_conflict(tmp_path):
    before = PipelineSettings.from_tables({"hop": 256}, {})
    changed = before.changed("roof", REVERSE | {"heading_deg": 90, "window": 2048})
    StateFolder(tmp_path).save_settings(before, changed)
    state = StateFolder(tmp_path)
    kept = state.load_settings(PipelineSettings.from_tables({"hop": 300}, {})).for_stream("roof")
    assert kept.model_dump(exclude_defaults=True) == REVERSE | {"heading_deg": 90, "hop": 300}
    assert "the window set over HTTP" in state.problems[0]


def test_after_unreadable_settings_each_stream_is_flagged_until_it_is_confirmed(tmp_path):
    (tmp_path / "settings.json").write_text('{"v": 1, "conf')
    with running(state_dir=tmp_path) as service:
        assert angle_and_flags(service) == (20, ["settings_lost"])
        assert "PATCH" in subprocess.check_output([*DOASTREAM, "status", "--http", service.http], text=True)
        service.client.patch("/v1/streams/roof/settings", json={}).raise_for_status()
        assert angle_and_flags(service) == (20, [])
    with running(state_dir=tmp_path) as service:
        assert [angle_and_flags(service, stream)[1] for stream in ("roof", "mast")] == [[], ["settings_lost"]]


def test_a_loss_outlasts_restarts_until_its_file_is_removed(tmp_path):
    def doubted():
        state = StateFolder(tmp_path)
        state.load_settings(PipelineSettings())
        return state.doubts("roof.low")

    (tmp_path / "settings.json").write_bytes(b"")
    assert [doubted(), doubted()] == [True, True]
    (aside,) = tmp_path.iterdir()
    aside.unlink()
    assert not doubted()
