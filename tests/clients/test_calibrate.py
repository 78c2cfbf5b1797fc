"""`doastream calibrate`, and its file in the pipeline."""

import json
import threading

import numpy as np
import pytest
from typer.testing import CliRunner

from doastream.clients.cli.app import app
from doastream.dsp import cramer_rao_bound_deg
from doastream.dsp.simulation import Coupling, Source, paper_coupling
from doastream.service.pipeline.settings.calibration import Calibration
from tests.clients.command_line import doastream
from tests.running import eventually, running
from tests.service.piping import Pipeline, angles, noise, simulated, wave

KNOWN_DEG, UNSEEN_DEG = [-50.0, -25.0, 0.0, 20.0, 45.0], [-11.3, 33.7]
TUNED = {"center_frequency_hz": 3.5e9}


class Radio:
    """A coupled array whose receivers have random phases and gains of ±2 dB, behind cables with phases of their own."""

    def __init__(self, seed=0, elements=64):
        self.rng, self.elements = np.random.default_rng(seed), elements
        self.taps = paper_coupling(self.rng, clear_deg=UNSEEN_DEG)
        self.levels = 10 ** (self.rng.uniform(-2, 2, (elements, 1)) / 20)
        self.cables = np.ones((elements, 1))
        self.boot()

    def boot(self):
        self.gains = self.levels * np.exp(2j * np.pi * self.rng.random((self.elements, 1)))

    def hear(self, angles_deg, snr_db=20, count=2048, range_m=np.inf):
        sources = [Source(angle, snr_db, range_m) for angle in angles_deg]
        coupling, seed = Coupling(taps=tuple(self.taps)), int(self.rng.integers(2**31))
        snapshots = simulated(count, *sources, elements=self.elements, coupling=coupling, seed=seed)
        return self.gains * self.cables * snapshots

    def injected(self, count=2048):
        return self.gains * (10 * noise(1, count, 1) + noise(self.elements, count))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def calibrate(recordings, *flags, angles_deg=(), frequency_hz=3.5e9):
    names = [f"reference{chr(97 + index)}.npy" for index in range(len(recordings))]
    for name, snapshots in zip(names, recordings, strict=True):
        np.save(name, snapshots)
    flags += ("--center-frequency", frequency_hz, *(word for angle in angles_deg for word in ("--angle", angle)))
    result = CliRunner().invoke(app, ["calibrate", *names, *map(str, flags)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def last_estimate(snapshots, center_frequency_hz=3.5e9, **settings):
    pipeline = Pipeline(calibration="calibration.json", **settings)
    return pipeline.feed(snapshots, center_frequency_hz=center_frequency_hz)[-1]


def assert_right(radio, transform=lambda snapshots: snapshots, **settings):
    last = last_estimate(transform(radio.hear(UNSEEN_DEG, 10)), **settings)
    assert (angles(last), last.flags) == (pytest.approx(UNSEEN_DEG, abs=0.02 * (64 / radio.elements) ** 1.5), [])


@pytest.mark.parametrize("range_m", [np.inf, 10.0])
def test_five_known_angles_bring_unseen_ones_to_the_bound(range_m):
    over_bound = []
    for seed in range(3):
        radio = Radio(seed)
        recordings = [radio.hear([angle], range_m=range_m) for angle in KNOWN_DEG]
        assert "5 coupling taps, residual -" in calibrate(
            recordings, "--range", range_m, "--force", angles_deg=KNOWN_DEG
        )
        pipeline = Pipeline(calibration="calibration.json", window=100, hop=100)
        bound_deg = cramer_rao_bound_deg(64, UNSEEN_DEG, 5, 100, coupling=radio.taps)
        for estimate in pipeline.feed(radio.hear(UNSEEN_DEG, 5, 3000), **TUNED):
            assert (len(estimate.sources), estimate.flags) == (2, [])
            over_bound.append(np.subtract(angles(estimate), UNSEEN_DEG) / bound_deg)
    assert np.sqrt(np.mean(np.square(over_bound))) < 1.5


def test_an_injected_signal_calibrates_and_estimates_name_the_calibration():
    radio = Radio()
    assert "64 channels at 3500 MHz" in calibrate([radio.injected()], "--injected")
    assert_right(radio)
    assert last_estimate(radio.hear([20.0])).calibration.startswith("calibration 20")


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("reference", ["source", "injected"])
def test_new_phases_are_flagged_and_an_update_refreshes_only_them(reference, inverted, tmp_path):
    radio, sense = Radio(elements=16), np.conj if inverted else np.asarray
    radio.cables = np.exp(2j * np.pi * radio.rng.random((16, 1)))
    (tmp_path / "array.toml").write_text(f"invert_iq = {str(inverted).lower()}")
    recordings = map(sense, [radio.injected(), *(radio.hear([angle]) for angle in KNOWN_DEG)])
    calibrate(list(recordings), "--injected", "--config", "array.toml", angles_deg=KNOWN_DEG)
    before = Calibration.load(tmp_path / "calibration.json")
    assert_right(radio, sense, invert_iq=inverted)
    radio.boot()
    assert "calibration_mismatch" in last_estimate(sense(radio.hear([20.0])), invert_iq=inverted).flags
    snapshots, flags = (
        (radio.hear([12.0]), ["--angle", 12]) if reference == "source" else (radio.injected(), ["--injected"])
    )
    calibrate([sense(snapshots)], "--update", "--config", "array.toml", *flags)
    after = Calibration.load(tmp_path / "calibration.json")
    assert (after.gain_db, after.coupling) == (before.gain_db, before.coupling)
    assert_right(radio, sense, invert_iq=inverted)


def test_a_calibration_used_50_mhz_away_is_flagged():
    radio = Radio()
    calibrate([radio.injected()], "--injected")
    assert last_estimate(radio.hear([20.0]), center_frequency_hz=3.55e9).flags == ["calibration_mismatch"]


def test_a_calibration_follows_its_inputs_when_the_channel_order_changes():
    radio = Radio()
    calibrate([radio.injected()[::-1]], "--injected")
    assert_right(radio, lambda snapshots: snapshots[::-1], reverse_channels=True)


def test_a_dc_offset_stays_out_of_a_calibration():
    radio = Radio(elements=16)
    calibrate([radio.injected(8192) + 20], "--injected", "--sample-rate", 25600)
    assert_right(radio)


@pytest.mark.parametrize(
    ("seen_deg", "words"),
    [(-20.0, "mirrored: .* reverse_channels = true"), (23.0, r"offset by \+(3\.0|2\.9).* heading_deg = 35[67]\.")],
)
def test_the_check_names_what_is_wrong_and_the_setting_that_cures_it(seen_deg, words, tmp_path):
    snapshots = simulated(2048, Source(seen_deg))
    assert "agrees" in calibrate([snapshots], "--check", angles_deg=[seen_deg])
    with pytest.raises(ValueError, match=words):
        calibrate([snapshots], "--check", angles_deg=[20])
    assert not (tmp_path / "calibration.json").exists()


@pytest.mark.parametrize("elements", [6, 8, 12])
def test_the_check_does_not_take_random_phases_on_a_small_array_for_a_turn_or_a_mirror(elements):
    for seed in range(8):
        with pytest.raises(ValueError, match="calibrate it"):
            calibrate([Radio(seed, elements).hear([20.0])], "--check", angles_deg=[20])


def test_the_check_notices_an_uncalibrated_array_and_passes_it_once_calibrated():
    radio = Radio()
    with pytest.raises(ValueError, match="calibrate it"):
        calibrate([radio.hear([20.0])], "--check", angles_deg=[20])
    calibrate([radio.injected()], "--injected")
    assert "agrees" in calibrate([radio.hear([20.0])], "--check", "--calibration", "calibration.json", angles_deg=[20])


@pytest.mark.parametrize(
    ("stated_deg", "words"),
    [
        ([50, 25, 0, -20, -45], "mirrored.* reverse_channels = true"),
        ([-25, -50, 0, 20, 45], "do not fit those angles"),
        ([0, 20], "2 references and 5 recordings"),
        ([], "--injected .* or --angle"),
    ],
)
def test_wrong_angles_are_refused_and_nothing_is_saved(stated_deg, words, tmp_path):
    radio = Radio(elements=16)
    with pytest.raises(ValueError, match=words):
        calibrate([radio.hear([angle]) for angle in KNOWN_DEG], angles_deg=stated_deg)
    assert not (tmp_path / "calibration.json").exists()


def test_an_earlier_calibration_is_not_lost_by_accident(tmp_path):
    radio = Radio(elements=16)
    assert "Under 3 angles" in calibrate([radio.hear([20.0])], angles_deg=[20])
    saved = (tmp_path / "calibration.json").read_text()
    with pytest.raises(ValueError, match=r"exists.*--force"):
        calibrate([radio.injected()], "--injected")
    with pytest.raises(ValueError, match="never seen the injected signal"):
        calibrate([radio.injected()], "--injected", "--update")
    assert (tmp_path / "calibration.json").read_text() == saved


VERSION_1 = """{"v": 1, "name": "bench", "center_frequency_hz": 3.5e9, "channels": [0, 1, 2, 3],
    "gain_db": [0, 6.0206, 0, 0], "phase_deg": [0, 90, 180, -90]}"""


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_a_version_1_file_is_applied(start, tmp_path):
    (tmp_path / "calibration.json").write_text(start + VERSION_1, "utf-8")
    last = last_estimate(np.array([[1], [2j], [-1], [-1j]]) * (30 * wave(4, 25) * noise(1, 512, 1) + noise(4, 512)))
    assert (angles(last), last.flags, last.calibration) == ([pytest.approx(25, abs=0.05)], [], "bench")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"v": 3}, "v: "),
        ({"name": "\x1b[32m"}, "name: "),
        ({"gain_db": [0]}, "one value for each"),
        ({"channels": [0, 1, 2, 9]}, "cover channel 3"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(change, words, tmp_path):
    (tmp_path / "calibration.json").write_text(json.dumps(json.loads(VERSION_1) | change))
    with pytest.raises(ValueError, match=words):
        last_estimate(noise(4, 256))


def test_a_calibration_keeps_the_checksum_by_which_a_saved_coupling_knows_it():
    assert Calibration(v=1, name="bench", channels=[0, 1], gain_db=[0, 1], phase_deg=[0, 90]).crc32 == 2478956526


def test_a_running_service_is_calibrated_from_its_own_stream_and_again_after_a_reboot():
    radio, done = Radio(elements=16), threading.Event()
    on_air = [radio.injected(256)]

    def send(service):
        for index in range(0, 10**9, 256):
            service.send(on_air[0], index, **TUNED)
            if done.wait(0.02):
                return

    def shows(service, wanted):
        return wanted(service.get("/v1/streams/test/doa"))

    def right(estimate):
        found = [source["angle_deg"] for source in estimate["sources"]]
        return not estimate["flags"] and found == pytest.approx(UNSEEN_DEG, abs=0.3)

    with running("--window", 256, "--hop", 256) as service:
        sender = threading.Thread(target=send, args=[service])
        sender.start()
        try:
            for flags in [], ["--update"]:
                on_air[0] = radio.injected(256)
                eventually(lambda: shows(service, lambda estimate: "poor_fit" in estimate["flags"]))
                outcome = doastream("calibrate", "--injected", "--seconds", 0.2, "--http", service.http, *flags)
                assert "now uses it" in outcome.out, outcome.err
                on_air[0] = radio.hear(UNSEEN_DEG, 10, 256)
                eventually(lambda: shows(service, right))
                radio.boot()
            on_air[0] = radio.injected(256)
            eventually(lambda: shows(service, lambda estimate: "poor_fit" in estimate["flags"]))
            doastream("calibrate", "--injected", "--force", "--seconds", 0.2, "--http", service.http, "--spacing", 0.4)
            assert service.get("/v1/streams/test/settings")["settings"]["spacing"] == 0.4
        finally:
            done.set()
            sender.join()


def test_a_check_of_a_recording_uses_the_default_file():
    radio = Radio(elements=16)
    calibrate([radio.injected()], "--injected")

    assert "agrees" in calibrate([radio.hear([20.0])], "--check", angles_deg=[20])
