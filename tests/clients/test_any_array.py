"""Panels, circles and other arrays: described by flags or by SigMF, recorded, replayed, bridged and shown."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
import sigmf
from scipy.spatial.transform import Rotation

from doastream.clients.cli.display.plot import Plot
from doastream.clients.files.sigmf.writer import SigmfWriter
from doastream.clients.offline import OfflineRun
from doastream.clients.transport.describing import Describer
from doastream.service.messages.block import Block
from doastream.service.messages.header import Layout
from doastream.service.pipeline.follower import Follower
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings, StreamSettings
from tests.clients.arrays import ONE_METRE_HZ, circle, heard, panel
from tests.clients.bridging import bridge_output
from tests.clients.captures import kraken_frame, opened, write_sigmf
from tests.clients.command_line import doastream
from tests.clients.kraken_stand_in import answer_requests, heimdall, kraken_packet, push_unasked
from tests.running import eventually, running, started

TUNED = "--center-frequency", ONE_METRE_HZ
DUAL, PORTS = np.tile(panel(4, 8, 0.5, 0.7), (2, 1)), np.repeat([1, 0.6j], 32)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def last_source(*arguments):
    outcome = doastream("estimate", *arguments, "--json")
    assert outcome.code == 0, outcome.err
    (source,) = json.loads(outcome.out.splitlines()[-1])["sources"]
    return source


def fields(source, *names):
    return [source[f"{name}_deg"] for name in names]


def placed(positions_m, snapshots, *captures):
    first, *later = captures or [{}]
    points = [{"point": point} for point in positions_m.tolist()]
    first = {"core:sample_start": 0, "core:frequency": ONE_METRE_HZ, "spatial:element_geometry": points} | first
    return write_sigmf(Path("x"), snapshots.T, channels=len(snapshots), captures=[first, *later])


def test_one_line_describes_a_dual_polarised_panel_with_its_pose():
    np.save("x.npy", heard(DUAL, 0, 4, ports=PORTS))
    flags = "--array", "panel:4x8x2", "--spacing", "0.5,0.7", "--heading", 120, "--tilt", -10

    source = last_source("x.npy", *flags, "--elevation-sector", -30, 30)
    table = doastream("estimate", "x.npy", *flags).out
    (*_, row) = csv.DictReader(doastream("estimate", "x.npy", *flags, "--csv").out.splitlines())

    assert fields(source, "angle", "elevation", "bearing", "horizon_elevation") == pytest.approx(
        [0, 4, 120, -6], abs=0.02
    )
    assert float(row["elevation_deg"]) == pytest.approx(4, abs=0.02)
    assert re.search(
        r"panel, spacing 0.5 .* [-+]0\.0\d\d +\S+ +\+(4\.0|3\.9)\d\d .* -(6\.0|5\.9)\d\s", table, re.DOTALL
    )
    assert max(map(len, table.splitlines())) <= 80


@pytest.mark.parametrize(
    "size", [("--radius-m", 0.35), ("--spacing-m", 0.7 * np.sin(np.pi / 5)), ("--spacing", 0.7 * np.sin(np.pi / 5))]
)
def test_a_circle_sees_behind_itself(size):
    np.save("x.npy", heard(circle(), -140))

    source = last_source("x.npy", "--array", "circle", *size, *TUNED, "--heading", 30)

    assert fields(source, "angle", "bearing") == pytest.approx([-140, 250], abs=0.2)


def test_positions_come_from_a_spreadsheet():
    positions_m = np.random.default_rng(3).uniform(-0.6, 0.6, (9, 3)).round(3)
    rows = [f"{n};{x};{y};{z}".replace(".", ",") for n, (x, y, z) in enumerate(positions_m)]
    Path("mast.csv").write_text(
        "\r\n".join(["Mast 2, as surveyed;;;", ";;;", "Antenna;X (m);Y (m);Z (m)", *rows]), "utf-8-sig"
    )
    np.save("x.npy", heard(positions_m, 130, -25))

    source = last_source("x.npy", "--positions-m", "mast.csv", *TUNED)

    assert fields(source, "angle", "elevation") == pytest.approx([130, -25], abs=0.2)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("estimate x.npy --array panel:4x8", "did you mean panel:4x8x2?"),
        ("estimate x.npy --array square", "expected line, circle, panel"),
        ("estimate x.npy --array circle --radius-m 2", "centre frequency"),
        ("estimate x.npy --positions-m absent.csv", "absent.csv: No such file"),
        ("estimate x.npy --positions-wavelengths broken.csv", "line 3: expected a number, got '#REF!'"),
        ("estimate x.npy --positions-wavelengths bare.csv", "fewer than two elements"),
        ("replay x.npy --array circle", "give the size of the circle too: --radius-m"),
    ],
)
def test_a_wrong_description_says_what_to_change(command, words):
    np.save("x.npy", heard(DUAL, 0, count=256))
    Path("broken.csv").write_text("x,y,z\n0,0,0\n#REF!,1,0\n0,2,0\n")
    Path("bare.csv").write_text("x,y,z\n")
    outcome = doastream(*command.split())

    assert (outcome.code, words in outcome.err) == (1, True), outcome.err


@pytest.mark.parametrize("seed", range(4))
def test_sigmf_s_aperture_turns_any_array_to_the_compass(seed):
    rng = np.random.default_rng(seed)
    heading_deg, tilt_deg, roll_deg = rng.uniform([-180, -30, -180], [540, 30, 180])
    positions_m = [panel(), rng.uniform(-0.6, 0.6, (9, 3))][seed % 2]
    in_the_world = Rotation.from_euler("xyz", [roll_deg, -tilt_deg, -heading_deg], degrees=True).apply(positions_m)
    pose = {"spatial:aperture_bearing": {"azimuth": heading_deg, "elevation": tilt_deg}}

    source = last_source(
        placed(positions_m, heard(in_the_world, heading_deg + 25, 12), pose | {"spatial:aperture_rotation": roll_deg})
    )

    assert fields(source, "bearing", "horizon_elevation") == pytest.approx([(heading_deg + 25) % 360, 12], abs=0.2)


@pytest.mark.parametrize(("axis", "roll_deg"), [(1, 0), (1, 180), (0, 0)])
def test_a_line_with_a_heading_has_the_true_bearing_among_its_two(axis, roll_deg):
    positions_m = 0.4 * np.outer(np.arange(8), np.eye(3)[axis])
    snapshots = heard(positions_m * (-1 if roll_deg else 1), 25)

    source = last_source(
        placed(positions_m, snapshots, {"spatial:aperture_azimuth": 270, "spatial:aperture_rotation": roll_deg})
    )

    assert pytest.approx(295, abs=0.1) in fields(source, "bearing", "rear_bearing")


def test_the_heading_follows_the_captures_of_an_array_that_turns():
    snapshots = np.hstack([heard(circle(), 100 - heading_deg) for heading_deg in (10, 70, 70)])
    tuned = {"core:frequency": ONE_METRE_HZ}
    later = {"core:sample_start": 1024, "spatial:aperture_azimuth": 70, **tuned}, {"core:sample_start": 2048, **tuned}

    estimates = OfflineRun(opened(placed(circle(), snapshots, {"spatial:aperture_azimuth": 10}, *later))).estimates()

    assert [estimate.sources[0].bearing_deg for estimate in estimates] == pytest.approx([100] * 12, abs=0.3)


def test_two_channels_in_each_place_are_two_polarisations_and_a_draft_s_bare_points_are_read():
    meta = placed(DUAL, heard(DUAL, -20, 9, ports=PORTS), {"spatial:element_geometry": DUAL.tolist()})

    assert fields(last_source(meta), "angle", "elevation") == pytest.approx([-20, 9], abs=0.02)
    assert "Its positions count" in doastream("estimate", meta, "--spacing", 0.4).err


def through(blocks, settings):
    pipeline = PipelineSettings(defaults=settings)
    reducer, follower = Reducer(pipeline), Follower(pipeline)
    (source,) = [follower.push(hop) for block in blocks for hop in reducer.push(block)][-1].sources
    return [source.angle_deg, source.elevation_deg, source.bearing_deg]


LINE, SWAP = panel(1, 5, 0.4), [1, 0, 2, 3, 4]


@pytest.mark.parametrize("frequency_hz", [ONE_METRE_HZ, None])
@pytest.mark.parametrize(
    ("positions_m", "given", "stands_alone"),
    [
        (panel(), {"array": "panel:3x4", "spacing": 0.5, "tilt_deg": 5}, True),
        (DUAL, {"array": "panel:4x8x2", "spacing": (0.5, 0.7)}, True),
        (circle()[SWAP], {"positions_wavelengths": circle().tolist(), "channels": SWAP}, True),
        (LINE, {"spacing": 0.4}, True),
        (LINE[::-1], {"array": "line", "spacing": 0.4, "reverse_channels": True}, True),
        (LINE[SWAP], {"spacing": 0.4, "channels": SWAP}, False),
        (LINE, {"spacing": 0.8, "channels": [0, 2, 4], "sector_deg": (0, 40)}, False),
    ],
)
def test_a_recording_holds_the_array_of_the_settings_and_still_suits_them(
    positions_m, given, stands_alone, frequency_hz
):
    settings = StreamSettings(heading_deg=200, **given)
    block = Block.from_snapshots("s", heard(positions_m, 21), 0, center_frequency_hz=frequency_hz)
    writer = SigmfWriter(Path("x"))
    writer.describer = Describer(settings)
    writer.write(block)
    writer.close()

    sigmf.fromfile("x.sigmf-meta").validate()
    live = through([block], settings)
    assert live[0] == pytest.approx(21, abs=0.2)
    assert through(opened("x").blocks(), settings) == pytest.approx(live, abs=1e-3)
    assert opened("x").array.is_placed == stands_alone
    assert not stands_alone or through(opened("x").blocks(), StreamSettings()) == pytest.approx(live, abs=1e-3)


def test_the_writer_uses_sigmf_s_own_fields_and_a_turn_begins_only_a_capture():
    writer = SigmfWriter(Path("x"))
    for index, heading_deg in (0, 10), (64, 20):
        layout = Layout.of(positions_m=circle(), heading_deg=heading_deg, tilt_deg=-3)
        writer.write(
            Block.from_snapshots("s", heard(circle(), 0, count=64), index, center_frequency_hz=4e8, layout=layout)
        )
    writer.close()

    (meta,) = (json.loads(path.read_text()) for path in writer.written)
    assert (meta["global"]["spatial:num_elements"], meta["global"]["spatial:channel_index"]) == (5, 0)
    assert meta["captures"][0]["spatial:element_geometry"] == [{"point": point} for point in circle().tolist()]
    assert [each["spatial:aperture_bearing"] for each in meta["captures"]] == [
        {"azimuth": heading_deg, "elevation": -3} for heading_deg in (10, 20)
    ]


def test_what_was_recorded_after_a_retune_replays_with_no_settings():
    """The spacing is meant at the first tuning, which is over when the recorder starts."""
    snapshots = heard(0.8 * panel(), -31, 17, count=256)
    with running() as service:
        described = {"array": "panel:3x4", "spacing": 0.5, "heading_deg": 80}
        service.client.patch("/v1/streams/test/settings", json=described).raise_for_status()
        service.send(heard(panel(), -31, 17, count=256), 0, center_frequency_hz=1e9)
        indices = iter(range(256, 10**9, 256))

        def send():
            service.send(snapshots, next(indices), center_frequency_hz=0.8e9)

        send()
        eventually(lambda: service.get("/v1/streams/test/doa")["center_frequency_hz"] == 0.8e9)
        with started("record", "site", "--snapshots", 1024, "--http", service.http) as recorder:
            eventually(lambda: send() or recorder.poll() is not None, 120)
        assert doastream("replay", "site.sigmf-meta", "--to", service.ingest).code == 0
        (source,) = service.next_estimate(stream="replay")["sources"]

    assert fields(source, "angle", "elevation", "bearing") == pytest.approx([-31, 17, 49], abs=0.2)


@pytest.mark.parametrize("generation", [1, 2])
def test_a_kraken_bridge_states_its_circle(generation):
    radius_m = 0.35 * ONE_METRE_HZ / 433e6
    x = np.ascontiguousarray(heard(circle(), 155, count=16_384) / 200)
    frames = [kraken_frame(x, number) if generation == 1 else kraken_packet(x) for number in range(4)]
    with heimdall(frames, talk=[answer_requests, push_unasked][generation - 1]) as port:
        flags = "--port", port, "--array", "circle", "--radius-m", radius_m, "--heading", 270
        blocks = bridge_output(4 * 16_384, "kraken", "127.0.0.1", *flags)

    assert through(blocks, StreamSettings())[::2] == pytest.approx([155, 65], abs=0.1)
    assert all(block.header.layout.calibrated for block in blocks)


def test_a_track_through_the_rear_has_a_short_span():
    np.save("x.npy", np.hstack([heard(circle(8, 0.5), 178 + step / 4, count=256, seed=step) for step in range(17)]))

    table = doastream(
        "estimate", "x.npy", "--array", "circle", "--radius-m", 0.5, *TUNED, "--window", 256, "--hop", 256
    ).out

    assert re.search(r"\+17[78]\.\d\d to -17[78]\.\d\d +17", table), table


def test_an_undescribed_circle_is_told_which_flag_to_try():
    np.save("x.npy", heard(circle(8, 0.5 / (2 * np.sin(np.pi / 8))), 70, count=4096))

    assert "Try --array circle" in doastream("estimate", "x.npy").out


def test_a_flag_is_shown_beside_the_source_that_it_concerns():
    wide = panel(1, 16, 0.7)  # Only a source far from broadside has a grating lobe.
    np.save("x.npy", heard(wide, 5) + heard(wide, 40, seed=5))
    plot, run = Plot(Path("x.png")), OfflineRun(opened("x.npy"), StreamSettings(spacing=0.7))
    follower = run.new_follower()
    for estimate in run.estimates(follower=follower):
        plot.add(estimate, follower)

    doubts = re.findall(r"Doubt the source at (\S+)°: (\w+)", doastream("estimate", "x.npy", "--spacing", 0.7).out)

    assert [(round(float(angle)), flag) for angle, flag in doubts] == [(40, "grating_lobe")]
    drawn = {(line.get_marker(), round(y)) for line in plot.figure().axes[1].lines for y in line.get_ydata()}
    assert drawn == {(".", 5), ("x", 40)}


@pytest.mark.parametrize(("positions_m", "azimuth_deg", "reach_deg"), [(panel(), -31, 90), (circle(8, 0.5), 140, 180)])
def test_the_plot_draws_the_sky(positions_m, azimuth_deg, reach_deg):
    plot, run = Plot(Path("x.png")), OfflineRun(opened(placed(positions_m, heard(positions_m, azimuth_deg, 40))))
    follower = run.new_follower()
    for estimate in run.estimates(follower=follower):
        plot.add(estimate, follower)

    spectrum, _, sky, elevations, *_ = plot.figure().axes
    angles_deg, power_db = spectrum.lines[0].get_data()
    assert (angles_deg[np.argmax(power_db)], spectrum.get_xlim()[1]) == (pytest.approx(azimuth_deg, abs=1), reach_deg)
    assert sky.lines[0].get_xydata()[-1] == pytest.approx([azimuth_deg, 40], abs=0.2)
    assert elevations.lines[0].get_ydata() == pytest.approx([40] * 4, abs=0.3)
