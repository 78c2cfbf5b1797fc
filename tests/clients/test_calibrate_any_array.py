"""`calibrate` and its check on circles and panels of coupled dipoles."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from doastream.dsp.simulation import Scene, Simulator, Source
from tests.clients.arrays import circle, heard, panel
from tests.clients.command_line import doastream
from tests.service.piping import noise

AROUND = [(-150, 0), (-80, 0), (-10, 0), (55, 0), (120, 0), (170, 0)]
AHEAD = [(-45, -10), (-20, 25), (0, 0), (15, -25), (40, 15), (25, 35)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Radio:
    """Coupled dipoles, on receivers that come up with new phases."""

    def __init__(self, array, elements, inverted=False):
        self.scene, self.rng = {"array": array, "elements": elements, "spacing": 0.45}, np.random.default_rng(1)
        self.levels, self.sense = 10 ** self.rng.uniform(-0.1, 0.1, (elements, 1)), np.conj if inverted else np.asarray
        Path("array.toml").write_text(f'array = "{array}"\nspacing = 0.45\ninvert_iq = {str(inverted).lower()}')
        self.boot()

    def boot(self):
        self.gains = self.levels * np.exp(2j * np.pi * self.rng.random(self.levels.shape))

    def run(self, command, places, *flags):
        names = [f"{number}.npy" for number in range(len(places))]
        for name, (angle_deg, elevation_deg) in zip(names, places, strict=True):
            source = Source(angle_deg, 25, elevation_deg=elevation_deg, polarisation_deg=self.rng.uniform(-20, 20))
            scene = Scene((source,), seed=int(self.rng.integers(1000)), **self.scene)
            np.save(name, self.sense(self.gains * Simulator(scene).read(2048)))
        at = [word for angle, up in places for word in ("--angle", angle, "--elevation", up)]
        return doastream(command, *names, "--config", "array.toml", *(at if command == "calibrate" else ()), *flags)

    def estimate(self, place):
        last = json.loads(
            self.run("estimate", [place], "--calibration", "calibration.json", "--json").out.splitlines()[-1]
        )
        (source,) = last["sources"]
        return [source["angle_deg"], source["elevation_deg"] or 0], last["flags"]


@pytest.mark.parametrize(
    ("array", "elements", "known", "unseen", "inverted"),
    [
        ("circle", 5, AROUND, (-115, 0), False),
        ("circle", 8, AROUND, (85, 0), True),
        ("panel:4x4", 16, AHEAD, (-30, 12), False),
        ("panel:4x4x2", 32, AHEAD, (-30, 12), False),
    ],
)
def test_known_sources_calibrate_any_array_and_the_check_follows_a_reboot(array, elements, known, unseen, inverted):
    radio, check = Radio(array, elements, inverted), ("--check", "--calibration", "calibration.json")
    assert "calibrate it" in radio.run("calibrate", [unseen], "--check").err

    outcome = radio.run("calibrate", known)

    assert "mutual impedances" in outcome.out, outcome.err
    assert radio.estimate(unseen) == (pytest.approx(unseen, abs=0.15), [])
    assert "agrees" in (outcome := radio.run("calibrate", [unseen], *check)).out, outcome.err
    radio.boot()
    assert "--update" in radio.run("calibrate", [unseen], *check).err
    outcome = radio.run("calibrate", known[:1], "--update")
    if array.endswith("x4x2"):
        assert "update with --injected" in outcome.err
    else:
        assert "whatever is wrong" in radio.run("calibrate", known[:1], *check).err
        assert radio.estimate(unseen) == (pytest.approx(unseen, abs=0.2), [])


def checked(snapshots, array, angle_deg, elevation_deg, settings=""):
    np.save("x.npy", snapshots)
    Path("array.toml").write_text(settings)
    place = "--angle", angle_deg, "--elevation", elevation_deg
    return doastream(
        "calibrate", "x.npy", "--check", "--array", array, "--spacing", 0.5, *place, "--config", "array.toml"
    )


RING = circle(5, 0.25 / np.sin(np.pi / 5))


@pytest.mark.parametrize(
    ("array", "positions", "conjugate"),
    [
        ("circle", RING * [1, -1, 1], False),
        ("circle", RING[::-1], False),
        ("circle", RING, True),
        ("panel:3x4", panel() * [1, -1, 1], False),
        ("panel:3x4", panel() * [1, 1, -1], False),
        ("panel:3x4", panel()[::-1], False),
    ],
)
def test_the_cure_for_each_mirror_makes_the_check_agree(array, positions, conjugate):
    place = (115, 0) if array == "circle" else (35, 20)
    snapshots = heard(positions, *place).conj() if conjugate else heard(positions, *place)

    refusal = checked(snapshots, array, *place).err

    assert "the array is mirrored" in refusal
    for cure in (cures := re.findall(r"\w+ = (?:true|\[.*?\])", refusal)):
        assert "agrees" in checked(snapshots, array, *place, cure).out
    assert cures


def test_the_check_tells_a_turn_from_a_tilt_and_sees_through_the_rear():
    assert re.search(
        r"offset by \+(3\.0|2\.9)\d°:.* heading_deg = 35[67]", checked(heard(RING, -172), "circle", 185, 0).err
    )
    assert re.search(r"offset by -(4\.0|3\.9)\d° in elevation", checked(heard(panel(), 30, 6), "panel:3x4", 30, 10).err)
    assert "describe it with --array" in checked(heard(RING, 120), "line", 120, 0).err


@pytest.mark.parametrize(
    ("array", "positions"), [("circle", RING), ("circle", circle(8, 0.6533)), ("panel:3x4", panel())]
)
def test_wrong_phases_never_pass_for_coupling(array, positions):
    for seed in range(10):
        phases = np.exp(1j * np.angle(noise(len(positions), 1, seed)) * (1 if seed % 2 else 0.3))
        assert checked(heard(positions, 40) * phases, array, 40, 0).code == 1


def test_forgotten_elevations_are_named():
    radio = Radio("panel:4x4", 16)
    radio.run("calibrate", AHEAD[:3])
    angles = [word for angle, _ in AHEAD[:3] for word in ("--angle", angle)]
    outcome = doastream("calibrate", "0.npy", "1.npy", "2.npy", "--config", "array.toml", "--force", *angles)
    assert "give --elevation" in outcome.err
