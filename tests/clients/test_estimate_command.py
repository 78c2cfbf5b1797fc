import csv
import io
import json
import re

import numpy as np
import pytest

from doastream.clients.cli.commands.estimate import RIVALS
from doastream.clients.offline import stream_ids
from doastream.dsp.methods import METHODS
from doastream.dsp.simulation import Coupling, Scene, Simulator, Source
from doastream.service.messages.estimate import EstimateMessage
from doastream.service.messages.estimate_csv import EstimateCsv
from tests.clients.command_line import doastream, run

V1_LINE = (
    '{"v":1,"stream":"-roof","seq":812,"sample_index":207872,"snapshots":1024,"time_ns":1798900000000000001,'
    '"spacing_wavelengths":0.5,"sources":[{"track_id":3,"angle_deg":-11.302,"std_deg":0.002,"snr_db":5.1}],'
    '"coupling":{"re":[1.0],"im":[0.0],"std":[0.0]},"flags":["poor_fit","clipping"],"calibration":"=1+1"}'
)
V1_CSV = (
    "v,stream,seq,sample_index,snapshots,time_ns,sample_rate_hz,track_id,angle_deg,std_deg,snr_db,range_m,range_std_m,"
    "range_wavelengths,width_deg,smoothed_angle_deg,rate_deg_per_s,onset_ns,azimuth_deg,bearing_deg,rear_bearing_deg,"
    "flags,center_frequency_hz,spacing_wavelengths,settings_number,calibration,published_ns,time_utc,"
    "elevation_deg,elevation_std_deg,smoothed_elevation_deg,elevation_rate_deg_per_s,horizon_elevation_deg,"
    "source_flags,array_shape\n"
    "1,'-roof,812,207872,1024,1798900000000000001,,3,-11.302,0.002,5.1,,,,,,,,,,,poor_fit clipping,,0.5,0,'=1+1,"
    ",2027-01-02T14:26:40.000000Z,,,,,,,line\n"
)


def save(path, *sources, snapshots=2000, **scene):
    np.save(path, Simulator(Scene(sources, 16, **scene)).read(snapshots))
    return path


@pytest.fixture
def capture(tmp_path):
    return save(tmp_path / "roof top.npy", Source(-11.3), Source(23.7))


def estimates(outcome):
    assert outcome.code == 0, outcome.err
    return [json.loads(line) for line in outcome.out.splitlines()]


def last_angles_deg(outcome):
    return [source["angle_deg"] for source in estimates(outcome)[-1]["sources"]]


def test_json_lines_cover_the_file_and_the_notes_stay_out_of_them(capture):
    outcome = doastream("estimate", capture, "--json")
    ends = [estimate["sample_index"] + estimate["snapshots"] for estimate in estimates(outcome)]

    assert ends == [*range(256, 2000, 256), 2000]
    assert last_angles_deg(outcome) == pytest.approx([-11.3, 23.7], abs=0.1)
    assert "16 elements, 2,000 snapshots" in outcome.err
    assert "Assuming a spacing of 0.5" in outcome.err


def test_the_summary_has_a_row_for_each_track(capture):
    printed = doastream("estimate", capture).out
    angles_deg = [float(angle) for angle in re.findall(r"^ *\d+ +([-+]\d+\.\d+) ", printed, re.MULTILINE)]

    assert "roof_top: 8 windows, spacing 0.5 wavelengths (assumed)" in printed
    assert angles_deg == pytest.approx([-11.3, 23.7], abs=0.1)


def test_csv_holds_what_json_does_and_a_row_for_each_silent_window(tmp_path):
    path = save(tmp_path / "late.npy", Source(-30, start_s=0.02), Source(10, start_s=0.02))
    rows = list(csv.DictReader(io.StringIO(doastream("estimate", path, "--csv").out)))
    expected = [
        (str(estimate["seq"]), str(source.get("angle_deg", "")))
        for estimate in estimates(doastream("estimate", path, "--json"))
        for source in estimate["sources"] or [{}]
    ]

    assert [(row["seq"], row["angle_deg"]) for row in rows] == expected
    assert [angle for _, angle in expected[:2]] == ["", ""]
    assert len(rows) == 2 + 2 * 6


def test_a_version_1_log_opens_and_becomes_version_1_csv_whose_names_stay_text():
    EstimateCsv(file := io.StringIO()).write(EstimateMessage.from_json(V1_LINE))

    assert file.getvalue() == V1_CSV


@pytest.mark.parametrize(("name", "flag"), [("log.CSV", "--csv"), ("log.jsonl", "--json")])
def test_an_output_file_is_written_once_and_never_replaced(capture, name, flag):
    log = capture.with_name(name)

    assert doastream("estimate", capture, "-o", log, "--sources", 15).code == 1
    assert "8 windows" in doastream("estimate", capture, "-o", log).out
    assert "exists" in doastream("estimate", capture, "-o", log, "--sources", 1).err
    assert log.read_text() == doastream("estimate", capture, flag).out


def test_the_config_describes_the_array_and_a_flag_overrides_it(tmp_path):
    path, config = save(tmp_path / "x.npy", Source(20), spacing=0.4), tmp_path / "array.toml"
    config.write_text("spacing = 0.3\n[streams.roof]\nreverse_channels = true\nheading_deg = 100\n")
    outcome = doastream("estimate", path, "--config", config, "--stream", "roof", "--spacing", 0.4, "--json")

    assert last_angles_deg(outcome) == pytest.approx([-20], abs=0.1)
    assert estimates(outcome)[-1]["sources"][0]["bearing_deg"] is not None
    assert "Assuming" not in outcome.err
    assert "choose one with --stream" in doastream("estimate", path, "--config", config).err
    assert "choose one with --stream" in doastream("estimate", path, "--config", config, "--stream", "rof").err


def test_each_recording_starts_fresh(capture):
    other = save(capture.with_name("other.npy"), Source(40), seed=5)
    alone = [doastream("estimate", path, "--json").out for path in (other, capture)]

    assert sorted(doastream("estimate", other, capture, "--json").out.splitlines()) == sorted(
        "".join(alone).splitlines()
    )


def test_dask_workers_give_the_same_output(capture):
    pytest.importorskip("distributed")
    paths = capture, save(capture.with_name("other.npy"), Source(40), seed=5)

    assert run("estimate", *paths, "--csv", "--workers", 1).stdout == doastream("estimate", *paths, "--csv").out


def test_a_plot_shows_the_bearings_that_were_logged(capture):
    pytest.importorskip("matplotlib")
    picture = capture.with_name("picture.svg")
    logged_deg = last_angles_deg(
        doastream("estimate", capture, "--window", 2000, "--hop", 2000, "--json", "--plot", picture)
    )

    assert len(logged_deg) == 2
    assert all(f"{angle:+.2f}°" in picture.read_text("utf-8") for angle in logged_deg)


def test_files_of_one_name_get_streams_of_their_own():
    assert stream_ids(["a/x.npy", "b/x.npy", "März.mat"]) == ["x-1", "x-2", "M_rz-3"]


def test_a_rival_method_is_used_when_asked_for(tmp_path):
    path = save(tmp_path / "x.npy", Source(20), coupling=Coupling(taps=(1,)))
    outcome = doastream("estimate", path, "--method", "esprit", "--sources", 1, "--json")

    assert last_angles_deg(outcome) == pytest.approx([20], abs=0.1)
    assert last_angles_deg(outcome) != last_angles_deg(doastream("estimate", path, "--sources", 1, "--json"))
    assert "root-music" in doastream("estimate", path, "--method", "musik").err
    assert set(RIVALS.split(", ")) == set(METHODS)
