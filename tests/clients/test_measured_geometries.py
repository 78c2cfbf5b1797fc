"""A measured panel and a measured circle, from the command line alone, beside plain MUSIC."""

import json

import numpy as np

from tests.clients.command_line import doastream
from tests.shared import SHARED, needs_shared

LIGHT_M_PER_S = 299_792_458
MOST_OVER_MUSIC = 1.15


def cases_of(name):
    folder = SHARED / "recordings" / name
    cases = json.loads((folder / "truth.json").read_text())["cases"]
    return [case | dict(np.load(folder / case["file"]), path=folder / case["file"]) for case in cases]


def estimated(cases, *flags):
    """Return the one source of each recording, taken as a single window."""
    whole = "--variable", "samples", "--center-frequency", cases[0]["frequency_hz"], "--window", 4096, "--hop", 4096
    outcome = doastream("estimate", *(case["path"] for case in cases), *whole, "--sources", 1, "--json", *flags)
    assert outcome.code == 0, outcome.err
    sources = {estimate["stream"]: estimate["sources"] for estimate in map(json.loads, outcome.out.splitlines())}
    return [source for case in cases for source in sources[case["key"]]]


def music(case, directions):
    """Return the best of these directions, which are in the recording's own axes."""
    signal = np.linalg.eigh(case["samples"] @ case["samples"].conj().T)[1][:, -1]
    waves = np.exp(2j * np.pi * case["frequency_hz"] / LIGHT_M_PER_S * directions @ case["positions_m"].T)
    return directions[np.abs(waves @ signal.conj()).argmax()]


@needs_shared
def test_a_base_station_s_panel_from_a_csv_of_positions(tmp_path):
    cases = cases_of("powder-renew-ura24")  # Its axes are left, up and forward.
    positions_m, wavelength_m = cases[0]["positions_m"], LIGHT_M_PER_S / cases[0]["frequency_hz"]
    np.savetxt(table := tmp_path / "panel.csv", positions_m, delimiter=",", header="y,z,x", comments="")
    period = wavelength_m / np.abs([positions_m[1, 0] - positions_m[0, 0], positions_m[4, 1] - positions_m[0, 1]])
    grid = np.stack(np.meshgrid(*(np.linspace(0, each, 400) for each in period), 0), axis=-1).reshape(-1, 3)

    def median_error_deg(directions):
        """The panel has grating lobes, so errors are in direction cosines, to the nearest lobe."""
        misses = np.subtract(directions, [case["directions"][0][:2] for case in cases])
        return np.median(np.degrees(np.linalg.norm((misses + period / 2) % period - period / 2, axis=1)))

    sources = estimated(cases, "--positions-m", table)

    azimuths, elevations = np.radians([[source["angle_deg"], source["elevation_deg"]] for source in sources]).T
    ours = median_error_deg(np.column_stack([-np.cos(elevations) * np.sin(azimuths), np.sin(elevations)]))
    theirs = median_error_deg([music(case, grid)[:2] for case in cases])
    print(f"{ours:.2f}° against MUSIC's {theirs:.2f}°")
    assert ours <= MOST_OVER_MUSIC * theirs < 4


@needs_shared
def test_a_bluetooth_circle_gives_compass_bearings():
    cases = cases_of("ble-uca8-outdoor")  # Its x is taken as east and its y as north, so element 0 points south.
    turn = np.radians(np.arange(0, 360, 0.1))
    horizon = np.column_stack([np.sin(turn), np.cos(turn), 0 * turn])

    def bearings_deg(directions):
        return np.degrees(np.arctan2(*np.array(directions).T[:2]))

    def median_error_deg(found_deg):
        """The array was aimed by eye, so the other beacons give its heading at each place."""
        aim_deg = [case["heading_offset_from_other_beacons_deg"] for case in cases]
        misses_deg = np.add(found_deg, aim_deg) - bearings_deg([case["directions"][0] for case in cases])
        return np.median(np.abs((misses_deg + 180) % 360 - 180))

    sources = estimated(cases, "--array", "circle", "--spacing-m", 0.0456, "--heading", 180)

    ours = median_error_deg([source["bearing_deg"] for source in sources])
    theirs = median_error_deg(bearings_deg([music(case, horizon) for case in cases]))
    print(f"{ours:.2f}° against MUSIC's {theirs:.2f}°")
    assert ours <= MOST_OVER_MUSIC * theirs < 6
