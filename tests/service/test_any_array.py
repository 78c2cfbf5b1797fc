"""Panels, circles and positions, from the settings or the header to the estimate and the saved coupling."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from doastream.dsp.flags import ADVICE
from doastream.service.messages.block import Block
from doastream.service.messages.header import Layout
from doastream.service.messages.hop import decode_inbound
from doastream.service.pipeline.follower import Follower
from doastream.service.pipeline.follower.saved_coupling import SavedCoupling
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import StreamSettings
from doastream.service.pipeline.settings.calibration import Calibration
from tests.running import eventually, running
from tests.service.piping import Pipeline, angles, circle, heard, line, noise, panel, settings_of, towards

TWO_METRES = {"center_frequency_hz": 299_792_458 / 2}
PANEL, CIRCLE = panel(4, 8, 0.5, 0.6), circle(5, 0.4)
SOLID = np.random.default_rng(3).uniform(-0.8, 0.8, (12, 3))


def direction(estimate):
    (source,) = estimate.sources
    return source.angle_deg, source.elevation_deg


def no_correction(elements):
    zeros = (0.0,) * elements
    return Calibration(v=1, name="flat", channels=tuple(range(elements)), gain_db=zeros, phase_deg=zeros)


def coupled(positions, *directions_deg, count):
    """Return snapshots through the inverse of a mutual impedance that falls off as an outgoing wave."""
    distances = np.linalg.norm(positions[:, None] - positions, axis=2) + np.eye(len(positions))
    impedance = np.where(np.eye(len(positions)), 1, 0.12j * np.exp(-2j * np.pi * distances) / distances)
    responses = np.linalg.solve(impedance, np.exp(2j * np.pi * positions @ towards(*np.transpose(directions_deg))))
    return noise(len(positions), count) + 10 * responses @ noise(len(directions_deg), count, 1)


@pytest.mark.parametrize(
    ("positions", "settings", "shape", "truth"),
    [
        (PANEL, {"array": "panel:4x8", "spacing": [0.5, 0.6]}, "panel", (25, -12)),
        (PANEL, {"array": " Panel: 4×8", "spacing_m": "1x1.2"}, "panel", (25, -12)),
        (np.tile(PANEL, (2, 1)), {"array": "panel:4x8x2", "spacing": "0.5,0.6"}, "panel", (-40, 20)),
        (CIRCLE, {"array": "circle", "spacing": 0.4}, "level", (-150, 40)),
        (CIRCLE, {"array": "circle", "radius_m": 2 * CIRCLE[0, 0]}, "level", (100, 40)),
        (SOLID, {"positions_m": (2 * SOLID + 100).tolist()}, "solid", (170, -30)),
    ],
)
def test_each_description_gives_azimuth_and_elevation(positions, settings, shape, truth):
    last = Pipeline(**settings).feed(heard(positions, truth), **TWO_METRES)[-1]
    assert (direction(last), last.array_shape, last.flags) == (pytest.approx(truth, abs=0.3), shape, [])
    assert 0 < last.sources[0].elevation_std_deg < 0.3


def test_positions_in_wavelengths_stay_put_through_a_retune():
    pipeline = Pipeline(positions_wavelengths=PANEL.tolist())
    pipeline.feed(heard(PANEL, (25, -12)), center_frequency_hz=1e9)
    last = pipeline.feed(heard(0.8 * PANEL, (25, -12)), center_frequency_hz=0.8e9)[-1]
    assert (direction(last), last.spacing_wavelengths) == (pytest.approx((25, -12), abs=0.1), pytest.approx(0.4))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("positions", [PANEL, SOLID, circle(8, 0.4)], ids=["panel", "solid", "circle"])
def test_heading_and_tilt_give_the_bearing_on_a_map(positions, seed):
    heading_deg, tilt_deg, *own_deg = np.random.default_rng(seed).uniform([0, -30, -50, 25], [360, 30, 50, 45])
    pose = Rotation.from_euler("ZY", [-heading_deg, -tilt_deg], degrees=True)  # Into north, west and up.
    (north, west, up), rear = pose.apply([towards(*own_deg), towards(*own_deg) * [-1, 1, 1]])
    pipeline = Pipeline(positions_wavelengths=positions.tolist(), heading_deg=heading_deg, tilt_deg=tilt_deg)
    (source,) = pipeline.feed(heard(positions, own_deg))[-1].sources
    assert source.bearing_deg == pytest.approx(np.degrees(np.arctan2(-west, north)) % 360, abs=0.3)
    assert source.horizon_elevation_deg == pytest.approx(np.degrees(np.arcsin(up)), abs=0.3)
    rear_deg = pytest.approx(np.degrees(np.arctan2(-rear[1], rear[0])) % 360, abs=0.3)
    assert source.rear_bearing_deg == (rear_deg if positions is PANEL else None)


@pytest.mark.parametrize("turn_deg", [0, 30, 90, 140, 180, 250])
def test_a_line_that_lies_any_way_has_the_true_bearing_among_its_two(turn_deg):
    positions = Rotation.from_euler("z", turn_deg, degrees=True).apply(line(8, 0.4))
    pipeline = Pipeline(positions_wavelengths=positions.tolist(), heading_deg=100, elevation_deg=20)
    (source,) = pipeline.feed(heard(positions, (25, 20)))[-1].sources
    assert pytest.approx(125, abs=0.3) in (source.bearing_deg, source.rear_bearing_deg)


@pytest.mark.parametrize(("positions", "start_deg"), [(PANEL, 10), (SOLID, 175)])
def test_a_track_follows_both_angles_and_passes_through_the_rear(positions, start_deg):
    pipeline, estimates = Pipeline(positions_wavelengths=positions.tolist(), remove_dc=False), []
    for hop in range(100):  # 10°/s in azimuth, and -5°/s in elevation.
        estimates += pipeline.feed(heard(positions, (start_deg + hop / 10, 20 - hop / 20), count=256, seed=2 * hop))
    assert {source.track_id for estimate in estimates for source in estimate.sources} == {1}
    (source,), (track,) = estimates[-1].sources, pipeline.follower.tracks("s").tracks
    middle = pytest.approx([(start_deg + 9.75 + 180) % 360 - 180, 20 - 9.75 / 2], abs=0.1)
    assert [source.smoothed_angle_deg, source.smoothed_elevation_deg] == middle
    assert [track.angle_deg, track.elevation_deg] == middle
    assert [source.rate_deg_per_s, source.elevation_rate_deg_per_s] == pytest.approx([10, -5], abs=0.5)


@pytest.mark.parametrize(("positions", "array"), [(circle(8), "circle"), (panel(4, 8), "panel:4x8")])
def test_a_carrier_at_the_centre_is_kept_and_an_offset_is_removed(positions, array):
    carrier, offset = 10 * np.exp(2j * np.pi * positions @ towards(40, 10))[:, None], 3 * noise(len(positions), 1, 5)
    for mean, found in (carrier, [pytest.approx(40, abs=0.1)]), (offset, []):
        last = Pipeline(array=array).feed(noise(len(positions), 12_800) + mean, sample_rate_hz=25_600)[-1]
        assert (angles(last), last.flags) == (found, [])


def test_a_layout_travels_with_a_senders_own_hops_and_sub_bands():
    settings, pipeline = settings_of(subbands={"b": {"offset_hz": 0, "bandwidth_hz": 1e4}}), Pipeline()
    header = {"layout": Layout.of(positions_m=2 * PANEL), "sample_rate_hz": 25_600, **TWO_METRES}
    sent = Reducer(settings, for_sending=True).push(Block.from_snapshots("s", heard(PANEL, (25, -12)), 0, **header))
    hops = [hop for message in sent for hop in pipeline.reducer.push(decode_inbound(message.encode()))]
    found = {hop.stream: direction(pipeline.follower.push(hop)) for hop in hops}
    assert found == dict.fromkeys(["s", "s.b"], pytest.approx((25, -12), abs=0.1))


def test_the_sectors_choose_in_both_angles_and_through_the_rear():
    two = heard(PANEL, (10, -20), (15, 25))
    last = Pipeline(positions_wavelengths=PANEL.tolist(), elevation_sector_deg=(0, 60)).feed(two)[-1]
    assert direction(last) == pytest.approx((15, 25), abs=0.1)
    last = Pipeline(array="circle", spacing=0.4, sector_deg=(90, 270)).feed(heard(CIRCLE, (10, 0), (-170, 0)))[-1]
    assert angles(last) == [pytest.approx(-170, abs=0.5)]


def test_a_layout_in_the_header_needs_no_settings_and_holds_until_a_restart():
    layout, snapshots = Layout.of(positions_m=2 * CIRCLE, heading_deg=90, calibrated=True), heard(CIRCLE, (-150, 0))
    pipeline = Pipeline(spacing=0.5)
    pipeline.feed(snapshots, layout=layout, **TWO_METRES)
    (source,) = (last := pipeline.feed(snapshots)[-1]).sources
    assert (source.bearing_deg, last.spacing_assumed, last.flags) == (pytest.approx(300, abs=0.3), False, [])
    report = pipeline.follower.array("s")
    assert (report.described_by, report.calibrated, report.heading_deg) == ("sender", True, 90)
    np.testing.assert_allclose(report.positions_wavelengths, CIRCLE, atol=1e-9)
    assert pipeline.feed(snapshots, 0)[-1].array_shape == "line"


def test_settings_beat_the_layout_and_channels_pick_and_order_its_inputs():
    layout, snapshots = Layout.of(positions_wavelengths=PANEL, heading_deg=90), heard(PANEL, (25, 0))
    row = Pipeline(channels=[8, 10, 9, 11], heading_deg=0).feed(
        snapshots[[*range(9), 10, 9, *range(11, 32)]], layout=layout
    )
    assert (row[-1].array_shape, row[-1].sources[0].bearing_deg) == ("line", pytest.approx(25, abs=0.3))
    assert Pipeline(array="panel:4x8", spacing=0.3).feed(snapshots, layout=layout)[
        -1
    ].spacing_wavelengths == pytest.approx(0.3)


def test_the_largest_layout_fits_in_a_header_of_a_version_that_older_services_refuse():
    positions = np.random.default_rng(0).normal(size=(1024, 3)) * -1e-5
    layout = Layout.of(positions_m=positions, polarisations=np.arange(1024) % 2)
    frames = Block.from_snapshots("s", noise(1024, 1), 0, layout=layout).encode()
    assert (json.loads(frames[1])["v"], decode_inbound(frames).header.layout) == (2, layout)


@pytest.mark.parametrize(
    ("settings", "layout", "words"),
    [
        ({"array": "panel:4x8x2"}, {}, "64 elements, but the stream has 32 channels; did you mean panel:4x8\\?"),
        ({"array": "panel:3x5"}, {}, "pick the inputs with `channels`"),
        ({"positions_wavelengths": CIRCLE.tolist()}, {}, "5 positions, but the stream has 32 channels"),
        ({"positions_m": PANEL.tolist()}, {}, "positions_m needs the stream's centre frequency"),
        ({"array": "panel:4x8", "taps": 3}, {}, "taps describe the coupling of a uniform line"),
        ({"elevation_sector_deg": (0, 10)}, {}, "a line of elements measures no elevation"),
        ({"sector_deg": (-180, 180)}, {}, "from -90 to 90"),
        ({}, {"positions_wavelengths": CIRCLE}, "layout has 5 positions_wavelengths, but its stream has 32"),
        ({}, {"positions_wavelengths": np.tile(PANEL[:16], (2, 1))}, "same place; .* give their polarisations"),
        ({"positions_wavelengths": (PANEL**1.1 * 500).tolist()}, {}, "too large to scan"),
        ({}, {"positions_wavelengths": 1e4 * PANEL}, "5e\\+03 wavelengths; check the units"),
    ],
)
def test_a_description_that_cannot_suit_the_stream_is_refused_with_its_cure(settings, layout, words):
    with pytest.raises(ValueError, match=words) as refusal:
        Pipeline(**settings).hops(noise(32, 256), layout=Layout.of(**layout))
    assert refusal.value.reason == "settings"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"array": "ura"}, "array: expected line, circle, panel:ROWSxCOLUMNS"),
        ({"array": "panel:64x64"}, "2 to 1024 elements"),
        ({"array": "circle", "positions_m": CIRCLE.tolist()}, "array or positions_m, not both"),
        ({"spacing": "0,5"}, "spacing: expected a number"),
        ({"spacing": [0.5, 0.7]}, "only a panel has two spacings"),
        ({"radius_m": 0.2}, "radius_m is for a circle"),
        ({"polarisations": [0, 1]}, "polarisations go with positions"),
        ({"positions_m": CIRCLE.tolist(), "polarisations": [0, 1]}, "each of the 5 elements"),
    ],
)
def test_a_description_that_contradicts_itself_is_refused_at_once(settings, words):
    with pytest.raises(ValueError, match=words):
        settings_of(**settings)


def test_a_new_description_replaces_the_old_and_opens_no_file():
    given = {"positions_m": ((0, 0, 0), (0, 1, 0), (0, 1, 0)), "polarisations": (0, 0, 1)}
    assert StreamSettings(array="circle", radius_m=1).patched(given) == StreamSettings(**given)
    assert StreamSettings(**given).patched({"array": "circle"}) == StreamSettings(array="circle")
    assert StreamSettings(**given).patched({"positions_m": None}) == StreamSettings()
    assert StreamSettings(array="circle", radius_m=1).patched({"spacing": 1}) == StreamSettings(
        array="circle", spacing=1
    )
    with pytest.raises(ValueError, match="only a flag or a TOML file may name a CSV file"):
        StreamSettings().patched({"positions_m": "array.csv"})


@pytest.mark.parametrize(
    ("positions", "settings", "suggested"),
    [
        (PANEL, {}, "panel:4x8"),
        (PANEL, {"array": "panel:8x4"}, "panel:4x8"),
        (circle(16), {}, "circle"),
        (CIRCLE, {"calibrated": True}, "circle"),
        (line(16), {"array": "circle"}, "line"),
    ],
)
def test_a_wrong_shape_is_blamed_on_the_geometry_and_the_right_one_is_named(positions, settings, suggested):
    last = Pipeline(**settings).feed(heard(positions, (40, 20)))[-1]
    assert (last.flags[0], last.suggested_array) == ("wrong_geometry", suggested)
    assert all("wrong_geometry" in source.flags for source in last.sources)
    assert "cable" not in "".join(ADVICE[last.flags[0]])


@pytest.mark.parametrize("settings", [{}, {"array": "panel:8x4"}])
@pytest.mark.parametrize("count", [2, 3])
def test_the_right_shape_is_named_among_sources_of_equal_power(settings, count):
    snapshots = heard(PANEL, *[(25, -10), (-40, 12), (5, 35)][:count])
    assert Pipeline(**settings).feed(snapshots)[-1].suggested_array == "panel:4x8"


@pytest.mark.parametrize("turns", [np.repeat([0, 0.25], 16), *np.random.default_rng(0).random((3, 32))])
def test_channels_out_of_step_are_not_blamed_on_the_geometry(turns):
    estimates = Pipeline().feed(heard(line(32), (20, 0)) * np.exp(2j * np.pi * turns)[:, None])
    assert all(estimate.flags and not estimate.suggested_array for estimate in estimates)


def test_a_flag_stays_with_its_source_and_clipping_doubts_them_all():
    pipeline, snapshots = Pipeline(spacing=0.7, sector_deg=(-90, 90)), heard(line(16, 0.7), (5, 0), (40, 0))
    assert [source.flags for source in pipeline.feed(snapshots)[-1].sources] == [[], ["grating_lobe"]]
    assert all("clipping" in source.flags for source in pipeline.feed(snapshots, clipped=True)[-1].sources)


@pytest.mark.parametrize(
    ("settings", "layout", "flags"),
    [
        ({}, None, ["uncalibrated"]),
        ({"calibrated": True}, None, []),
        ({"calibration": no_correction(3)}, None, []),
        ({}, Layout(calibrated=True), []),
        ({"calibrated": False}, Layout(calibrated=True), ["uncalibrated"]),
    ],
)
def test_three_elements_are_doubted_until_something_vouches_for_their_phases(settings, layout, flags):
    (source,) = Pipeline(**settings).feed(heard(line(3), (20, 0)), layout=layout)[-1].sources
    assert source.flags == flags


@pytest.mark.parametrize(
    ("elements", "turned", "turn_deg"), [(4, 2, 90), (4, 2, 135), (4, 2, 180), (16, 1, 90), (16, 8, 90)]
)
def test_calibrated_channels_that_turn_are_a_mismatch_and_start_no_false_track(elements, turned, turn_deg):
    pipeline, snapshots = Pipeline(calibration=no_correction(elements)), heard(line(elements), (20, 0), count=2048)
    assert pipeline.feed(snapshots, end=True)[-1].flags == []
    turns = np.where(np.arange(elements) < elements - turned, 1, np.exp(1j * np.radians(turn_deg)))
    estimates = pipeline.feed(turns[:, None] * snapshots, end=True)
    assert all("calibration_mismatch" in estimate.flags for estimate in estimates)
    assert [track.track_id for track in pipeline.follower.tracks("s").tracks] == [1]
    mended = pipeline.feed(np.tile(snapshots, 2))[-1]
    assert (angles(mended), mended.flags) == ([pytest.approx(20, abs=0.2)], [])


@pytest.mark.parametrize(
    ("positions", "settings"), [(line(8), {}), (circle(8), {"array": "circle"}), (panel(4, 4), {"array": "panel:4x4"})]
)
def test_a_saved_impedance_model_is_restored_as_one(positions, settings):
    first, second = Pipeline(**settings), Pipeline(**settings)
    learned = first.feed(coupled(positions, (20, 30), (-35, 10), count=4096))[-1].coupling
    saved = SavedCoupling.model_validate_json(first.follower.saved_coupling("s").model_dump_json())
    second.follower = Follower(second.settings, saved={"s": saved}.get)
    restored = second.feed(noise(len(positions), 256))[0].coupling
    assert (saved.v, saved.model, second.follower.coupling("s").model) == (2, "impedance", "impedance")
    np.testing.assert_allclose([restored.re, restored.im], [learned.re, learned.im], atol=0.01)
    assert abs(complex(restored.re[1], restored.im[1])) > 0.1


def test_another_shape_of_the_same_size_does_not_inherit_the_coupling():
    pipeline = Pipeline(array="panel:4x4")
    pipeline.feed(coupled(panel(4, 4), (20, 30), (-35, 10), count=2048))
    assert pipeline.follower.saved_coupling("s").snapshots > 0
    pipeline.change(array="panel:2x8")
    pipeline.feed(noise(16, 256))
    assert pipeline.follower.saved_coupling("s").snapshots == 0


def test_a_panel_is_described_over_http_and_outlasts_a_restart(tmp_path):
    snapshots, path = heard(PANEL, (25, -12)).astype(np.complex64), "/v1/streams/roof"
    for patch in {"array": "panel:4x8", "spacing": [0.5, 0.6], "heading_deg": 350}, None:
        with running(state_dir=tmp_path) as service:
            if patch:
                service.client.patch(f"{path}/settings", json=patch).raise_for_status()
            service.send(snapshots, 0, "roof")
            (source,) = eventually(lambda service=service: service.next_estimate(stream="roof"))["sources"]
            assert [source["bearing_deg"], source["elevation_deg"]] == pytest.approx([15, -12], abs=0.2)
            array = service.get(f"{path}/array")
            assert (array["shape"], array["described_by"]) == ("panel", "settings")
            np.testing.assert_allclose(array["positions_wavelengths"], PANEL - PANEL.mean(axis=0), atol=1e-9)
            refusal = service.client.patch(f"{path}/settings", json={"array": "panel:4x8x2"})
            assert (refusal.status_code, "did you mean panel:4x8?" in refusal.text) == (422, True)
