"""Print the tables of docs/accuracy.md: python scripts/accuracy.py [TRIALS [FOLDER OF RECORDINGS]]."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.signal import find_peaks

from doastream.dsp import cramer_rao_bound_deg, estimate, most_taps, steering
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


# The name, the scene, and the snapshots. The bound's model holds for the first group only.
MODELLED = [
    ("Two sources, 5 dB", scene(PAIR, 5), 100),
    ("-10 dB", scene(PAIR, -10), 100),
    ("40 dB", scene(PAIR, 40), 100),
    ("10 dB", scene(PAIR, 10), 4),
    ("20 dB", scene(PAIR, 20), 1),
    ("5 dB", scene(PAIR, 5), 10_000),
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
    ("16 elements, coupled noise and no source", scene((), 0, elements=16, noise=Noise(coupled=True)), 1000),
    ("No noise", scene(APART, 0, noise=Noise(absent=True)), 100),
    ("Channel errors of ±5° and ±0.5 dB, 30 dB", scene(APART, 30, channels=Channels(0.5, 5)), 1000),
    ("Channel 0 dead, 10 dB", scene(APART, 10, channels=Channels(dead=(0,))), 100),
]
BAD = [
    ("OFDM 12% wide, 20 dB", ofdm(420e6, 491.52e6), 1000),
    ("Moving 4° in the window, 30 dB", moving(4), 200),
    ("An echo 30 dB below its source", scene([-10], 35, each={"echoes": (Echo(25, -30),)}), 100),
    ("Channel errors as above, 40 and 0 dB", scene(APART, [40, 0], channels=Channels(0.5, 5)), 1000),
    ("16 elements, coupled noise and no source", scene((), 0, elements=16, noise=Noise(coupled=True)), 100),
    ("8 elements under five taps, 20 dB", scene(APART, 20, elements=8), 100),
]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def simulated_row(name, base, count, trials, with_bound):
    errors_deg, stated_deg, bounds_deg, wrong, unflagged = [], [], [], 0, 0
    wide = any(source.bandwidth_hz for source in base.sources)
    bandwidth = base.sample_rate_hz / base.center_frequency_hz if wide else 0.0
    for seed in range(trials):
        radio = Simulator(replace(base, seed=seed))
        truth = radio.truth((count - 1) / 2 / base.sample_rate_hz)
        result = estimate(radio.read(count), fractional_bandwidth=bandwidth)
        if len(result.angles_deg) != len(truth.angles_deg):
            wrong, unflagged = wrong + 1, unflagged + (not result.flags)
            continue
        errors_deg.extend(result.angles_deg - truth.angles_deg)
        unflagged += not result.flags and (abs(result.angles_deg - truth.angles_deg) > 6 * result.angle_std_deg).any()
        stated_deg.extend(result.angle_std_deg)
        if with_bound:
            taps = truth.coupling[: most_taps(base.elements)]
            bounds_deg.extend(cramer_rao_bound_deg(base.elements, truth.angles_deg, truth.snr_db, count, coupling=taps))
    cells = ["", "", ""]
    if errors_deg:
        over_bound = f"{rms(np.divide(errors_deg, bounds_deg)):.2f}" if with_bound else ""
        cells = [f"{rms(errors_deg):.2g}", over_bound, f"{rms(np.divide(errors_deg, stated_deg)):.2f}"]
    return f"| {name} | {count} | {' | '.join(cells)} | {wrong / trials:.1%} | {unflagged / trials:.1%} |"


def music_deg(snapshots, sources, spacing, sector_deg):
    grid_deg = np.arange(*sector_deg, 0.01)
    strongest = np.linalg.svd(snapshots, full_matrices=False)[0][:, :sources]
    power = np.linalg.norm(strongest.conj().T @ steering(len(snapshots), grid_deg, spacing), axis=0)
    peaks = find_peaks(np.pad(power, 1))[0] - 1
    return np.sort(grid_deg[peaks[np.argsort(power[peaks])[-sources:]]])


def measured_row(folder):
    truth = json.loads((folder / "truth.json").read_text())
    known = {"spacing": truth["spacing_wavelengths"], "sector_deg": tuple(truth["sector_deg"] or (-90, 90))}
    cases = [case for case in truth["cases"] if case["angles_deg"]]
    errors_deg, music_errors_deg, stated_deg, miscounted, flagged = [], [], [], 0, 0
    with np.load(folder / "cases.npz") as arrays:
        for case in cases:
            snapshots, angles_deg = arrays[case["key"]], sorted(case["angles_deg"])
            result = estimate(snapshots, sources=len(angles_deg), **known)
            errors_deg.extend(np.abs(result.angles_deg - angles_deg))
            music_errors_deg.extend(np.abs(music_deg(snapshots, len(angles_deg), **known) - angles_deg))
            stated_deg.extend(result.angle_std_deg)
            flagged += bool(result.flags)
            miscounted += len(estimate(snapshots, **known).angles_deg) != len(angles_deg)
    medians = " | ".join(f"{np.median(values):.2f}" for values in (errors_deg, music_errors_deg, stated_deg))
    return f"| {folder.name} | {len(cases)} | {medians} | {flagged} | {miscounted} |"


def main(trials="500", recordings=None):
    print("| Scene | Snapshots | RMSE (°) | RMSE / bound | Actual / stated | Wrong count | Wrong and unflagged |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for title, group in ("As modelled", MODELLED), ("Real signals", REAL), ("Where it does badly", BAD):
        print(f"| **{title}** |" + " |" * 6)
        for name, base, count in group:
            print(simulated_row(name, base, count, int(trials), group is MODELLED), flush=True)
    if recordings:
        print("\n| Recording | Cases | Median error (°) | MUSIC's (°) | Median stated (°) | Flagged | Miscounted |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        for path in sorted(Path(recordings).glob("*/truth.json")):
            if any(case["angles_deg"] for case in json.loads(path.read_text())["cases"]):
                print(measured_row(path.parent))


if __name__ == "__main__":
    main(*sys.argv[1:])
