"""Which recording `calibrate` takes for which reference, and the references that it refuses."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from doastream.service.messages.block import Block
from tests.clients.command_line import doastream
from tests.clients.full_disk import room_for
from tests.clients.test_record import written
from tests.running import started
from tests.service.piping import noise, wave

FILE = Path("calibration.json")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Receivers:
    """Uncoupled channels with random phases, and gains within ±`spread_db`."""

    def __init__(self, elements, seed=0, spread_db=1.0):
        self.rng, self.elements = np.random.default_rng(seed), elements
        levels = 10 ** (self.rng.uniform(-spread_db, spread_db, elements) / 20)
        self.gains = levels * np.exp(2j * np.pi * np.r_[0, self.rng.random(elements - 1)])

    def noise(self, rows, count):
        return noise(rows, count, self.rng.integers(2**31))

    def hear(self, angle_deg=0.0, *, echo_deg=None, snr_db=30, count=8192, envelope=1.0):
        response = wave(self.elements, angle_deg)
        if echo_deg is not None:
            response = response + 10 ** (-10 / 20) * np.exp(1j) * wave(self.elements, echo_deg)
        signal = 10 ** (snr_db / 20) * response * envelope * self.noise(1, count)
        return (self.gains[:, None] * (signal + self.noise(self.elements, count))).astype(np.complex64)

    def saved_error_deg(self):
        saved = np.exp(1j * np.radians(json.loads(FILE.read_text())["phase_deg"]))
        return np.abs(np.degrees(np.angle(saved / self.gains))).max()


def calibrate(recordings, *flags):
    for name, snapshots in recordings.items():
        np.save(name, snapshots)
    return doastream("calibrate", *recordings, "--spacing", 0.5, *flags)


def at(*angles_deg):
    return [word for angle in angles_deg for word in ("--angle", angle)]


def assert_refused(outcome, words):
    assert (outcome.code, FILE.exists()) == (1, False), outcome.out
    assert words in outcome.err


def test_the_injected_signal_is_the_first_file_given():
    radio = Receivers(4)
    outcome = calibrate({"noise_source.npy": radio.hear(), "beacon.npy": radio.hear(20)}, "--injected", *at(20))

    assert "beacon.npy: taken as the source at +20°" in outcome.err
    assert radio.saved_error_deg() < 0.2


def test_files_follow_their_angles_in_any_order():
    radio = Receivers(8)
    for seed in range(4):
        angles_deg = np.random.default_rng(seed).permutation([-50, -25, 0, 20, 45])
        outcome = calibrate({f"ref{angle}.npy": radio.hear(angle) for angle in angles_deg}, *at(*angles_deg), "--force")
        assert outcome.code == 0, outcome.err
        assert radio.saved_error_deg() < 0.2


def test_an_order_that_is_not_clearly_the_user_s_is_refused():
    radio = Receivers(4)
    both = {"beacon.npy": radio.hear(20), "noise.npy": radio.hear()}
    assert_refused(calibrate(both, *at(20), "--injected"), "--injected first")

    for name, snapshots in both.items():
        written(Path(name[:-4]), [Block.from_snapshots("s", snapshots, 0)])
    with tarfile.open("both.sigmf", "w") as archive:
        for path in Path().glob("*.sigmf-*"):
            archive.add(path)
    assert_refused(doastream("calibrate", "both.sigmf", "--injected", *at(20)), "unpack it")

    pairs = [f"{name}.sigmf-{kind}" for name in ("noise", "beacon") for kind in ("data", "meta")]
    assert doastream("calibrate", *pairs, "--injected", *at(20)).code == 0
    assert radio.saved_error_deg() < 0.2


@pytest.mark.parametrize("rate", [(), ("--sample-rate", 2.4e6)])
@pytest.mark.parametrize("snr_db", [5, 30])
@pytest.mark.parametrize("elements", [2, 4, 32])
def test_a_channel_that_turns_for_a_while_is_refused(elements, snr_db, rate):
    for seed, (share, turn_deg) in enumerate([(0.3, 90), (0.05, 120), (0.5, 40)]):
        radio, envelope = Receivers(elements, seed), np.ones((elements, 8192), complex)
        start, channel = radio.rng.integers(4096), radio.rng.integers(elements)
        envelope[channel, start : start + round(share * 8192)] = np.exp(1j * np.radians(turn_deg))
        outcome = calibrate({"x.npy": radio.hear(snr_db=snr_db, envelope=envelope)}, "--injected", *rate)
        assert_refused(outcome, "not steady")
        assert elements == 2 or f"channel {channel} " in outcome.err


@pytest.mark.parametrize(
    "fault",
    [
        np.where(np.arange(8192) % 10 < 3, 1j, 1),
        np.exp(2j * np.pi * 0.013 * np.arange(8192)),
        np.exp(1j * np.linspace(0, 1, 8192)),
        np.where(np.arange(8192) < 3000, 0, 1),
    ],
    ids=["flickers", "has its own clock", "drifts", "drops out"],
)
def test_other_unsteady_channels_are_named(fault):
    envelope = np.ones((5, 8192), complex)
    envelope[3] = fault

    assert_refused(calibrate({"x.npy": Receivers(5).hear(envelope=envelope)}, "--injected"), "channel 3 ")


@pytest.mark.parametrize("elements", [2, 3, 4, 16, 64])
def test_steady_references_pass_though_weak_bursty_or_uneven(elements):
    for seed in range(6):
        radio = Receivers(elements, seed, spread_db=6)
        bursts = np.repeat(radio.rng.permutation(np.arange(16) < 3), 512)
        snr_db, envelope = [(-3, 1.0), (15, bursts), (60, bursts)][seed % 3]
        snapshots = radio.hear(snr_db=snr_db, envelope=envelope)
        snapshots += 10 ** ((snr_db - 35) / 20) * wave(elements, 40) * radio.noise(1, 8192)  # Heard in the pauses.
        outcome = calibrate({"x.npy": snapshots}, "--injected", "--force")
        assert outcome.code == 0, outcome.err
        assert radio.saved_error_deg() < 6
        assert "residual" not in outcome.out


@pytest.mark.parametrize("elements", [4, 8, 32])
def test_a_channel_that_turns_between_references_is_refused(elements):
    radio, angles_deg = Receivers(elements), [-50, -25, 0, 20, 45]
    recordings = {f"{index}.npy": radio.hear(angle) for index, angle in enumerate(angles_deg)}
    recordings["4.npy"][2] *= 1j

    assert_refused(calibrate(recordings, *at(*angles_deg)), "channel 2 changed")


def test_an_update_refuses_a_channel_that_has_gone_silent():
    radio = Receivers(64)
    calibrate({"x.npy": radio.hear()}, "--injected")
    before, envelope = FILE.read_text(), (np.arange(64) != 11)[:, None]

    assert "channel 11 no longer" in calibrate({"x.npy": radio.hear(envelope=envelope)}, "--injected", "--update").err
    assert FILE.read_text() == before


def test_an_echo_that_the_levels_show_is_refused():
    radio = Receivers(16)
    echoing = radio.hear(20, echo_deg=-15)
    assert_refused(calibrate({"x.npy": Receivers(64).hear(20, echo_deg=-15)}, *at(20)), "an echo about 10 dB down")
    assert_refused(calibrate({"i.npy": radio.hear(), "x.npy": echoing}, "--injected", *at(20)), "x.npy: the channels'")
    assert_refused(calibrate({"x.npy": echoing, "y.npy": radio.hear(-40)}, *at(20, -40)), "an echo")

    calibrate({"i.npy": radio.hear()}, "--injected")
    assert "an echo about 10 dB down" in calibrate({"x.npy": echoing}, "--update", *at(20)).err


@pytest.mark.parametrize("elements", [4, 5, 6, 8, 10])
def test_the_check_does_not_agree_beside_the_ghosts_of_an_echo(elements):
    radio = Receivers(elements)
    for echo_deg in (-40, -15, 60):
        assert calibrate({"x.npy": radio.hear(20, echo_deg=echo_deg)}, *at(20), "--force").code == 0
        for check in radio.hear(-30), radio.hear(-30, snr_db=10):
            assert calibrate({"x.npy": check}, "--check", *at(-30)).code == 1
        assert "whatever is wrong" in calibrate({"x.npy": radio.hear(20, echo_deg=echo_deg)}, "--check", *at(20)).err

    calibrate({"x.npy": radio.hear(20)}, *at(20), "--force")
    assert "agrees" in calibrate({"x.npy": radio.hear(-30)}, "--check", *at(-30)).out


def as_16_bits(snapshots):
    parts = np.stack([snapshots.real, snapshots.imag], axis=-1)
    return Block.from_snapshots("s", parts.clip(-32767, 32767).round().astype(np.int16), 0)


def test_bursts_that_clip_are_refused_though_their_pauses_hold_a_clean_signal():
    radio = Receivers(4)
    snapshots = np.where(np.arange(8192) % 2048 < 512, 2000 * radio.hear(), 10 * radio.hear(40))
    (meta,) = written(Path("x"), [as_16_bits(snapshots)])

    assert_refused(doastream("calibrate", meta, "--injected"), "clips; lower the gain")


def test_a_moment_that_clips_is_left_out_and_said():
    radio = Receivers(4)
    snapshots = 100 * radio.hear()
    snapshots[0, 5000] = 1e5
    (meta,) = written(Path("x"), [as_16_bits(snapshots)])

    assert "of it clips, and is left out" in doastream("calibrate", meta, "--injected").err
    assert radio.saved_error_deg() < 0.2


def test_a_full_disk_leaves_the_old_calibration_and_nothing_else():
    calibrate({"x.npy": Receivers(4).hear()}, "--injected")
    before = FILE.read_text()

    with started("calibrate", "x.npy", "--injected", "--update", preexec_fn=room_for(100)) as process:
        assert process.wait(120) == 1
    assert (FILE.read_text(), sorted(path.name for path in Path().iterdir())) == (before, [FILE.name, "x.npy"])


def test_an_update_through_a_link_changes_the_file_behind_it():
    calibrate({"x.npy": Receivers(4).hear()}, "--injected", "-o", "roof.json")
    FILE.symlink_to("roof.json")
    radio = Receivers(4, seed=1)

    calibrate({"x.npy": radio.hear()}, "--injected", "--update")

    assert FILE.is_symlink()
    assert radio.saved_error_deg() < 0.2


@pytest.mark.parametrize("elements", [4, 8, 16, 64])
def test_the_check_fails_on_the_faults_that_the_estimator_works_round(elements):
    radio, middle = Receivers(elements), elements // 2
    radio.gains = np.ones(elements)
    swapped, turned, dead, uneven = (radio.hear(25, count=2048) for _ in range(4))
    swapped[[middle - 1, middle]] = swapped[[middle, middle - 1]]
    turned[middle] *= 1j
    signs = radio.rng.permutation(np.resize([1, -1], elements)) if elements > 4 else np.array([1, -1, -1, 1])
    dead[middle] = radio.noise(1, 2048)
    uneven *= np.exp(1j * np.radians(13 * signs))[:, None]  # A misfit of 5%.

    for faulty in swapped, turned, uneven:
        outcome = calibrate({"x.npy": faulty}, "--check", *at(25))
        assert (outcome.code, "calibrate it" in outcome.err) == (1, True), outcome.out
    assert elements < 8 or f"channels {middle};" in calibrate({"x.npy": turned}, "--check", *at(25)).err
    assert elements < 8 or f"dead, and were left out: {middle}." in calibrate({"x.npy": dead}, "--check", *at(25)).out
