"""Print the tables of docs/accuracy.md. The tests hold the same rows to limits, on fewer trials."""

import argparse
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from doastream.dsp import Geometry, Tracker, cramer_rao_bound_deg, estimate, most_taps
from doastream.dsp.array import SPEED_OF_LIGHT_M_PER_S
from doastream.dsp.geometry import direction_of
from doastream.dsp.simulation import Channels, Coupling, Echo, Noise, Scene, Simulator, Source

WAVELENGTH_M = Scene().wavelength_m
PAIR, APART, CLUSTER = (-11.3, 3.7), (-30, 40), (-15, -10, 0, 10, 15)


def scene(angles_deg, snr_db, **changes):
    source_changes = changes.pop("each", {})
    levels_db = np.broadcast_to(snr_db, len(angles_deg))
    return Scene(tuple(Source(*pair, **source_changes) for pair in zip(angles_deg, levels_db, strict=True)), **changes)


def near(wavelengths):
    return scene(APART, 20, each={"range_m": wavelengths * WAVELENGTH_M})


def ofdm(bandwidth_hz, sample_rate_hz):
    return scene(APART, 20, each={"bandwidth_hz": bandwidth_hz}, sample_rate_hz=sample_rate_hz)


def moving(sweep_deg):
    return scene([-30], 30, each={"to_deg": 0, "speed_deg_per_s": sweep_deg * 25_600 / 200})


NO_SOURCE = scene((), 0, elements=16, noise=Noise(coupled=True))
# The name, the scene, and the snapshots. The bound's model holds for the first group only.
MODELLED = [
    ("Two sources, 5 dB", scene(PAIR, 5), 100),
    ("-10 dB", scene(PAIR, -10), 100),
    ("40 dB", scene(PAIR, 40), 100),
    ("10 dB, four snapshots", scene(PAIR, 10), 4),
    ("20 dB, one snapshot", scene(PAIR, 20), 1),
    ("5 dB, long window", scene(PAIR, 5), 10_000),
    ("30 and 0 dB", scene(PAIR, [30, 0]), 100),
    ("1° apart, 5 dB", scene((10, 11), 5), 100),
    ("0.2° apart, 30 dB", scene((10, 10.2), 30), 100),
    ("At -20° and 85°, 15 dB", scene((-20, 85), 15), 100),
    ("Eight sources, 5 dB", scene((-52, -33, *CLUSTER, 41), 5), 100),
    ("A source and its echo, 5 dB", scene([-10], 5, each={"echoes": (Echo(25, 0),)}), 100),
    ("Coupling with its nulls, 5 dB", scene(PAIR, 5, coupling=Coupling(avoid_nulls=False)), 100),
    ("Coupling with its nulls, -10 dB", scene(PAIR, -10, coupling=Coupling(avoid_nulls=False)), 100),
    ("16 elements, 5 dB", scene((0, 25), 5, elements=16), 100),
    ("16 elements, five sources in 30°, 5 dB", scene(CLUSTER, 5, elements=16), 100),
    ("8 elements, two taps, 10 dB", scene(APART, 10, elements=8, coupling=Coupling(taps=(1, 0.3 + 0.3j))), 100),
    ("256 elements, 5 dB", scene(PAIR, 5, elements=256), 100),
]
REAL = [
    ("Range 1000 wavelengths, 20 dB", near(1000), 100),
    ("Range 100 wavelengths, 20 dB", near(100), 100),
    ("Range 40 wavelengths, 20 dB", near(40), 100),
    ("Range 20 wavelengths, 20 dB", near(20), 100),
    ("OFDM 0.5% wide, 20 dB", ofdm(18e6, 30.72e6), 1000),
    ("OFDM 2.9% wide, 20 dB", ofdm(100e6, 122.88e6), 1000),
    ("OFDM 6% wide, 20 dB", ofdm(210e6, 245.76e6), 1000),
    ("Moving 0.2° in the window, 30 dB", moving(0.2), 200),
    ("Moving 1° in the window, 30 dB", moving(1), 200),
    ("Noise unequal by ±2 dB, 10 dB", scene(APART, 10, noise=Noise(unequal_db=2)), 10_000),
    ("Oversampled four times, 10 dB", scene(APART, 10, noise=Noise(bandwidth_hz=6400)), 400),
    ("Noise coupled too, 10 dB", scene(APART, 10, noise=Noise(coupled=True)), 1000),
    ("16 elements, coupled noise and no source", NO_SOURCE, 1000),
    ("No noise", scene(APART, 0, noise=Noise(absent=True)), 100),
    ("Channel errors of ±5° and ±0.5 dB, 30 dB", scene(APART, 30, channels=Channels(0.5, 5)), 1000),
    ("Channel 0 dead, 10 dB", scene(APART, 10, channels=Channels(dead=(0,))), 100),
]
BAD = [
    ("OFDM 12% wide, 20 dB", ofdm(420e6, 491.52e6), 1000),
    ("Moving 4° in the window, 30 dB", moving(4), 200),
    ("An echo 30 dB below its source", scene([-10], 35, each={"echoes": (Echo(25, -30),)}), 100),
    ("Channel errors as above, 40 and 0 dB", scene(APART, [40, 0], channels=Channels(0.5, 5)), 1000),
    ("16 elements, coupled noise and no source, short window", NO_SOURCE, 100),
    ("8 elements under five taps, 20 dB", scene(APART, 20, elements=8), 100),
]
# Each full-wave array, and how many sources it is given.
FULL_WAVE = {
    "line4": 1,
    "line8": 2,
    "dipoles16": 2,
    "dipoles64": 2,
    "line16yagi": 2,
    "sparse10": 2,
    "circle5": 1,
    "circle16": 2,
    "panel8x8": 2,
    "panel8x4vee": 2,
    "panel4x8x2": 2,
}
LESSON_WINDOWS = 40  # What a tracker sees before it is judged.
GOOD_DEG, BAD_DEG = 3, 10
SKY_SNAPSHOTS = 10_000  # The telescopes' files do not record their count.


def rms(values):
    return np.sqrt(np.mean(np.square(values))) if np.size(values) else np.nan


def apart_deg(first, second):
    return np.degrees(2 * np.arcsin(np.minimum(np.linalg.norm(first - second, axis=-1) / 2, 1)))


def errors_deg(angles_deg, elevations_deg, truth):
    """Return each bearing's angle to the nearest true direction. Without `elevations_deg`, both lie on the horizon."""
    if elevations_deg is None:
        elevations_deg, truth = 0.0, direction_of(np.degrees(np.arctan2(-truth[:, 1], truth[:, 0])))
    return apart_deg(direction_of(angles_deg, np.nan_to_num(elevations_deg))[:, None], truth).min(axis=1)


def errors_and_bars_deg(result, truth, with_elevation):
    if not with_elevation:
        return errors_deg(result.angles_deg, None, truth), result.angle_std_deg
    elevations_deg, elevation_std_deg = np.nan_to_num([result.elevations_deg, result.elevation_std_deg])
    bars_deg = np.hypot(result.angle_std_deg * np.cos(np.radians(elevations_deg)), elevation_std_deg)
    return errors_deg(result.angles_deg, elevations_deg, truth), bars_deg


@dataclass
class Score:
    """The errors are those of the windows with the right count."""

    errors_deg: list = field(default_factory=list)
    stated_deg: list = field(default_factory=list)
    bounds_deg: list = field(default_factory=list)
    windows: int = 0
    flagged: int = 0
    miscounted: int = 0
    wrong_and_unflagged: int = 0

    def add(self, result, truth, with_elevation=False):
        """Return whether the count is right."""
        self.windows += 1
        self.flagged += bool(result.flags)
        if len(result.angles_deg) != len(truth):
            self.miscounted += 1
            self.wrong_and_unflagged += not result.flags
            return False
        if len(truth):
            errors, bars = errors_and_bars_deg(result, truth, with_elevation)
            self.errors_deg.extend(errors)
            self.stated_deg.extend(bars)
            doubted = np.array([bool(flags) for flags in result.source_flags])
            self.wrong_and_unflagged += bool(((errors > 6 * bars) & ~doubted).any())
        return True

    @property
    def rmse_deg(self):
        return rms(self.errors_deg)

    @property
    def over_stated(self):
        return rms(np.divide(self.errors_deg, self.stated_deg))

    @property
    def over_bound(self):
        return rms(np.divide(self.errors_deg, self.bounds_deg)) if self.bounds_deg else np.nan

    def shares(self, *counts):
        return [f"{count / self.windows:.1%}" for count in counts]


def simulated_score(base, count, seeds, with_bound=False):
    score, wide = Score(), any(source.bandwidth_hz for source in base.sources)
    bandwidth = base.sample_rate_hz / base.center_frequency_hz if wide else 0.0
    for seed in seeds:
        radio = Simulator(replace(base, seed=seed))
        truth = radio.truth((count - 1) / 2 / base.sample_rate_hz)
        result = estimate(radio.read(count), fractional_bandwidth=bandwidth)
        if score.add(result, direction_of(truth.angles_deg)) and with_bound:
            taps = truth.coupling[: most_taps(base.elements)]
            score.bounds_deg.extend(
                cramer_rao_bound_deg(base.elements, truth.angles_deg, truth.snr_db, count, coupling=taps)
            )
    return score


def music(covariance, geometry, sources, sector_deg=None, elevation_sector_deg=None):
    """Return the azimuths and elevations of plain MUSIC's highest peaks. With no elevation sector, on the horizon."""
    signal = np.linalg.eigh(covariance)[1][:, -sources:].conj().T

    def power(azimuths_deg, elevations_deg):
        """At the polarisation that fits best."""
        beams = np.array([np.tensordot(signal, geometry.steering(azimuths_deg, each), 1) for each in elevations_deg])
        return np.linalg.norm(beams, 2, axis=(1, 3) if geometry.polarisation_count == 2 else 1)

    step_deg, peaks = min(np.degrees(geometry.beamwidth) / 4, 2), []
    sector_deg = sector_deg or Tracker(geometry).options.sector
    limits = [sector_deg, elevation_sector_deg or (0, 0)]
    grids = [np.linspace(low, high, int((high - low) / step_deg) + 1) for low, high in limits]
    if sector_deg[1] - sector_deg[0] == 360:
        grids[0], limits[0] = grids[0][1:], (-np.inf, np.inf)
    coarse = power(*grids)
    tops = coarse == maximum_filter(coarse, 3, mode=("nearest", "wrap" if limits[0][1] == np.inf else "nearest"))
    for row, column in np.argwhere(tops)[np.argsort(coarse[tops])[-sources:]]:
        best = grids[0][column], grids[1][row]
        for reach_deg in step_deg / 5.0 ** np.arange(5):
            offsets_deg = np.linspace(-reach_deg, reach_deg, 11)
            near = [np.unique((at + offsets_deg).clip(*limit)) for at, limit in zip(best, limits, strict=True)]
            fine = power(*near)
            best = near[0][fine.max(axis=0).argmax()], near[1][fine.max(axis=1).argmax()]
        peaks.append(best)
    azimuths_deg, elevations_deg = np.transpose(peaks)
    return azimuths_deg, elevations_deg if elevation_sector_deg else None


class FullWaveArray:
    """Responses solved by NEC-2, to plane waves from within 60° of broadside, or from all round a circle."""

    def __init__(self, path):
        with np.load(path) as file:
            if "angles_deg" in file:
                kept = abs(file["angles_deg"]) < 60
                self.geometry = Geometry.line(len(file["response"]), float(file["spacing_wavelengths"]))
                self.responses = file["response"][:, kept, None]
                self.directions = direction_of(file["angles_deg"][kept])
            else:
                self.geometry = Geometry(file["positions_wavelengths"], file["polarisation"])
                self.responses = file["response"]  # (elements, directions, polarisations of the wave)
                self.directions = direction_of(file["azimuth_deg"], file["elevation_deg"])
        self.upright = bool(np.ptp(self.geometry.positions[:, 2]))

    def receive(self, rng, sources, snr_db=20, count=256):
        """Return the snapshots and directions of new sources, of any polarisation and at least 25° apart."""

        def gaussian(*shape):
            return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)

        while True:
            picks = rng.choice(len(self.directions), sources, replace=False)
            truth = self.directions[picks]
            if (apart_deg(truth[:, None], truth) + 180 * np.eye(sources)).min() > 25:
                break
        waves = (self.responses[:, picks] * gaussian(sources, self.responses.shape[2])).sum(axis=-1)
        waves *= 10 ** (snr_db / 20) / np.sqrt((abs(waves) ** 2).mean(axis=0))
        return waves @ gaussian(sources, count) + gaussian(len(waves), count), truth


def full_wave_scores(path, trials, with_music=False):
    """Return the scores of single windows and of a tracker, and MUSIC's errors, all on the same windows."""
    array, sources, rng = FullWaveArray(path), FULL_WAVE[path.stem], np.random.default_rng(0)
    tracker, single, tracked, music_errors_deg = Tracker(array.geometry), Score(), Score(), []
    for _ in range(LESSON_WINDOWS):
        tracker.update(array.receive(rng, sources)[0])
    for _ in range(trials):
        snapshots, truth = array.receive(rng, sources)
        single.add(estimate(snapshots, geometry=array.geometry), truth, array.upright)
        tracked.add(tracker.update(snapshots), truth, array.upright)
        if with_music:
            highest_deg = np.degrees(np.arcsin(abs(array.directions[:, 2]).max())) + 5  # Short of any grating lobe.
            elevations_deg = (-highest_deg, highest_deg) if array.upright else None
            found = music(snapshots @ snapshots.conj().T, array.geometry, sources, None, elevations_deg)
            music_errors_deg.extend(errors_deg(*found, truth))
    return single, tracked, music_errors_deg


class Case(NamedTuple):
    geometry: Geometry
    truth: np.ndarray  # (directions, 3). There may be more than are asked for.
    sources: int
    snapshots: np.ndarray | None = None
    covariance: np.ndarray | None = None
    sector_deg: tuple | None = None
    elevation_sector_deg: tuple | None = None  # None: only the azimuth is scored.

    def estimated(self):
        sectors = {"sector_deg": self.sector_deg, "elevation_sector_deg": self.elevation_sector_deg}
        tracker = Tracker(self.geometry, sources=self.sources, **sectors)
        if self.snapshots is None:
            return tracker.update_covariance(SKY_SNAPSHOTS * self.covariance, SKY_SNAPSHOTS)
        return tracker.update(self.snapshots)

    def music_errors_deg(self):
        covariance = self.covariance if self.snapshots is None else self.snapshots @ self.snapshots.conj().T
        found = music(covariance, self.geometry, self.sources, self.sector_deg, self.elevation_sector_deg)
        return errors_deg(*found, self.truth)


def line_cases(folder, truth):
    with np.load(folder / "cases.npz") as file:
        for case in truth["cases"]:
            if angles_deg := case["angles_deg"]:
                snapshots, sector_deg = file[case["key"]], tuple(truth["sector_deg"] or (-90, 90))
                geometry = Geometry.line(len(snapshots), truth["spacing_wavelengths"])
                yield Case(geometry, direction_of(angles_deg), len(angles_deg), snapshots, sector_deg=sector_deg)


def surveyed(folder, truth):
    """Yield each case with its arrays, and its elements' positions in wavelengths."""
    for case in truth["cases"]:
        with np.load(folder / case["file"]) as file:
            yield case, file, file["positions_m"] * np.mean(file["frequency_hz"]) / SPEED_OF_LIGHT_M_PER_S


def level_cases(folder, truth):
    """The Bluetooth circle was aimed by eye, so its heading at each place comes from the other three beacons."""
    for case, file, positions in surveyed(folder, truth):
        ((x, y, _),) = case["directions"]
        azimuth_deg = np.degrees(np.arctan2(-y, x)) - case.get("heading_offset_from_other_beacons_deg", 0)
        yield Case(Geometry(positions), direction_of([azimuth_deg]), 1, file["samples"])


def sky_cases(folder, truth):
    """Of the 50 satellites in view, the five strongest are asked for."""
    for case, file, positions in surveyed(folder, truth):
        if case["calibrated"]:
            directions = np.array(case["directions"])
            sources = min(len(directions), 5)
            yield Case(Geometry(positions), directions, sources, None, file["covariance"], None, (0, 90))


def base_station_cases(folder, truth):
    """The panel has grating lobes, and its sources are known to be low."""
    axes = [2, 0, 1]
    for case, file, positions in surveyed(folder, truth):
        directions = np.array(case["directions"])[:, axes]
        yield Case(Geometry(positions[:, axes]), directions, 1, file["samples"], elevation_sector_deg=(-90, 15))


def wifi_panel_cases(folder, truth):
    """Each panel alone, on its own axes, with subcarriers for snapshots. Transmitters behind it are left out."""
    for case, file, positions in surveyed(folder, truth):
        for link in case["per_array"]:
            panel, own = truth["arrays"][link["array"]], file["array_index"] == link["array"]
            axes = np.array([panel["boresight"], np.negative(panel["right"]), panel["up"]])
            if link["off_boresight_deg"] < 90:
                geometry, directions = Geometry(positions[own] @ axes.T), np.array([axes @ link["direction"]])
                yield Case(geometry, directions, 1, file["csi"][own, :, 0], elevation_sector_deg=(-90, 90))


MEASURED = {
    "alabama-cascade-ula86": line_cases,
    "awr2243-ula8": line_cases,
    "powder-renew-row4": line_cases,
    "talon-60ghz-ula6": line_cases,
    "powder-renew-ura24": base_station_cases,
    "espargos-4x-ura8-csi": wifi_panel_cases,
    "ble-uca8-outdoor": level_cases,
    "wsr-wifi-arc128": level_cases,
    "lofar-lba-stations": sky_cases,
    "tart-gnss-24": sky_cases,
}


class Bearings(NamedTuple):
    """Every bearing that was reported on measured data."""

    errors_deg: np.ndarray
    stated_deg: np.ndarray
    flags: list

    @property
    def flagged(self):
        return np.array([bool(flags) for flags in self.flags])

    @property
    def trusted_when_good(self):
        return ~self.flagged[self.errors_deg <= GOOD_DEG]

    @property
    def warned_when_bad(self):
        return (self.flagged | (self.errors_deg <= 3 * self.stated_deg))[self.errors_deg > BAD_DEG]


def measured_cases(folder):
    return list(MEASURED[folder.name](folder, json.loads((folder / "truth.json").read_text())))


def bearings_of(cases):
    errors, bars, flags = [], [], []
    for case in cases:
        result = case.estimated()
        own_errors, own_bars = errors_and_bars_deg(result, case.truth, case.elevation_sector_deg is not None)
        errors, bars, flags = [*errors, *own_errors], [*bars, *own_bars], [*flags, *result.source_flags]
    return Bearings(np.array(errors), np.array(bars), flags)


def print_row(*cells):
    print("| " + " | ".join("" if cell == "nan" else str(cell) for cell in cells) + " |", flush=True)


def print_head(*titles):
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def print_simulated(trials):
    print_head(
        "Scene", "Snapshots", "RMSE (°)", "RMSE / bound", "Actual / stated", "Wrong count", "Wrong and unflagged"
    )
    for title, group in ("As modelled", MODELLED), ("Real signals", REAL), ("Where it does badly", BAD):
        print_row(f"**{title}**", *[""] * 6)
        for name, base, count in group:
            score = simulated_score(base, count, range(trials), group is MODELLED)
            figures = f"{score.rmse_deg:.2g}", f"{score.over_bound:.2f}", f"{score.over_stated:.2f}"
            print_row(name, count, *figures, *score.shares(score.miscounted, score.wrong_and_unflagged))


def print_full_wave(folder, trials):
    print_head(
        "Array", "Sources", "MUSIC (°)", "One window (°)", "Tracked (°)", "Actual / stated", "Wrong count", "Flagged"
    )
    for name, sources in FULL_WAVE.items():
        *scores, music_errors_deg = full_wave_scores(folder / f"{name}.npz", trials, with_music=True)
        errors = (f"{rms(each):.2g}" for each in (music_errors_deg, *(score.errors_deg for score in scores)))
        pairs = ([f"{each.over_stated:.2f}", *each.shares(each.miscounted, each.flagged)] for each in scores)
        print_row(f"`{name}`", sources, *errors, *(", ".join(pair) for pair in zip(*pairs, strict=True)))


def print_measured(folder):
    def shares(bearings):
        return (f"{each.sum()} of {len(each)}" for each in (bearings.trusted_when_good, bearings.warned_when_bad))

    trust = f"Within {GOOD_DEG}°: unflagged", f"Beyond {BAD_DEG}°: flagged or covered"
    print_head("Recording", "Bearings", "Median error (°)", "MUSIC's (°)", "Median stated (°)", *trust)
    sets = []
    for name in MEASURED:
        cases = measured_cases(folder / name)
        sets.append(bearings := bearings_of(cases))
        music_errors_deg = np.concatenate([case.music_errors_deg() for case in cases])
        medians = (f"{np.median(each):.2f}" for each in (bearings.errors_deg, music_errors_deg, bearings.stated_deg))
        print_row(f"`{name}`", len(bearings.flags), *medians, *shares(bearings))
    errors, bars, flags = zip(*sets, strict=True)
    pooled = Bearings(np.concatenate(errors), np.concatenate(bars), [each for own in flags for each in own])
    print_row("**All**", len(pooled.flags), "", "", "", *shares(pooled))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    tables = parser.add_subparsers(required=True)
    for name, table, trials, folder in (
        ("simulated", print_simulated, 500, None),
        ("full-wave", print_full_wave, 100, "holds each array's .npz file"),
        ("measured", print_measured, None, "holds a folder for each recording"),
    ):
        command = tables.add_parser(name)
        command.set_defaults(table=table)
        if folder:
            command.add_argument("folder", type=Path, help=folder)
        if trials:
            command.add_argument("--trials", type=int, default=trials)
    arguments = vars(parser.parse_args())
    arguments.pop("table")(**arguments)


if __name__ == "__main__":
    main()
