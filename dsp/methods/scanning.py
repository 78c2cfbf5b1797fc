"""The peaks of a beam on an array of any shape: a grid over every direction, then a climb to the top of each."""

import math

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.optimize import minimize

from doastream.dsp.array import Complex, Real
from doastream.dsp.geometry import Geometry, Shape, angles_deg_of, direction_of
from doastream.dsp.methods.problem import Fit
from doastream.dsp.options import Options
from doastream.dsp.slopes import blocks_of

CELLS_PER_BEAM = 6
COARSEST_STEP_DEG = 3.0
MAX_CELLS = 4_000_000  # Half a minute on the most elements.
CELLS_AT_ONCE = 4096
SPARE_PEAKS = 2  # The grid can rank two peaks of nearly one height wrongly.
CLIMBS_PER_PEAK = 10  # Grating lobes and the zenith show one peak many times.
SAME_RESPONSE = 1 - 1e-5


def scan(geometry: Geometry, options: Options, factor: Complex, sources: int, step_deg: float | None) -> Fit:
    """Return the highest peaks of |factorᴴ a|², for a unit response a of the best polarisation.

    The spectrum is the highest over all elevations.
    """
    is_line = geometry.shape == Shape.LINE
    step_deg = step_deg or min(math.degrees(geometry.beamwidth) / CELLS_PER_BEAM, COARSEST_STEP_DEG)
    half_turn = math.ceil(180 / step_deg)
    if (half_turn if is_line else 2 * half_turn**2) > MAX_CELLS:
        raise ValueError(f"{geometry} is too wide for a scan of every direction; use imbsbl")
    half_circle_deg = np.linspace(-90, 90, half_turn + 1)
    azimuths_deg = half_circle_deg if is_line else np.linspace(-180, 180, 2 * half_turn, endpoint=False)
    cells_deg = np.stack(np.meshgrid(azimuths_deg, [0.0] if is_line else half_circle_deg, indexing="ij"), axis=-1)
    searched = direction_of(cells_deg[..., 0], cells_deg[..., 1]) @ geometry.axes[2] > -1e-9
    searched |= geometry.shape != Shape.FLAT
    inside, heights = cells_deg[searched], np.zeros(searched.shape)
    chunks = np.array_split(inside, math.ceil(len(inside) / CELLS_AT_ONCE))
    heights[searched] = np.concatenate([_heights(geometry, factor, chunk) for chunk in chunks])

    is_peak = searched & (heights == maximum_filter(heights, 3, mode=("nearest" if is_line else "wrap", "nearest")))
    summits: list[tuple[float, tuple[float, float]]] = []
    for start_deg in cells_deg[is_peak][np.argsort(-heights[is_peak])[: CLIMBS_PER_PEAK * (sources + SPARE_PEAKS)]]:
        height, place_deg = _climb(geometry, factor, start_deg, step_deg)
        waves = geometry.waves(*np.transpose([place_deg, *(known for _, known in summits)]))[0]
        if np.all(np.abs(waves[:, 0].conj() @ waves[:, 1:]) < SAME_RESPONSE * geometry.elements):
            summits.append((height, place_deg))
        if len(summits) == sources + SPARE_PEAKS:
            break
    found_deg = np.array([_likeliest(geometry, options, place) for _, place in sorted(summits)[::-1][:sources]])
    shown = searched.any(axis=1)
    return Fit(found_deg[:, 0], azimuths_deg[shown], heights.max(axis=1)[shown], elevations_deg=found_deg[:, 1])


def _heights(geometry: Geometry, factor: Complex, places_deg: Real) -> Real:
    blocks = blocks_of(geometry, *places_deg.T) / np.sqrt(np.bincount(geometry.polarisations))
    beams = np.tensordot(factor.conj(), blocks, (0, 0))
    return np.asarray(np.linalg.eigvalsh(np.einsum("kdp,kdq->dpq", beams.conj(), beams))[:, -1])


def _climb(geometry: Geometry, factor: Complex, start_deg: Real, step_deg: float) -> tuple[float, tuple[float, float]]:
    free = 1 if geometry.shape == Shape.LINE else 2
    # Steps are taken across the direction itself, because azimuth and elevation are no guide near the zenith.
    start, across = direction_of(*start_deg), direction_of(start_deg[0] + np.array([90, 0]), [0, start_deg[1] + 90])

    def place_deg(offset_deg: Real) -> tuple[float, float]:
        return angles_deg_of(start + np.radians(offset_deg) @ across[:free])

    found = minimize(
        lambda offset_deg: -_heights(geometry, factor, np.array([place_deg(offset_deg)]))[0],
        np.zeros(free),
        method="Nelder-Mead",
        options={"initial_simplex": step_deg / 2 * np.eye(free + 1, free, -1), "xatol": 1e-5 * step_deg},
    )
    return -float(found.fun), place_deg(found.x)


def _likeliest(geometry: Geometry, options: Options, place_deg: tuple[float, float]) -> tuple[float, float]:
    """Of the directions with this response, return one in the sector, and of those the nearest to broadside."""
    if geometry.shape == Shape.LINE:
        place_deg = math.degrees(math.asin(math.sin(math.radians(place_deg[0])))), 0.0
    alike = [place_deg, *lobes_deg(geometry, *place_deg)]
    if geometry.shape == Shape.FLAT:
        alike += [behind for each in alike for behind in geometry.ambiguities(*each)["far_side"]]
    facing = np.eye(3)[0] if geometry.shape == Shape.LINE else geometry.axes[2]
    return max(alike, key=lambda each: (options.holds(*each), direction_of(*each) @ facing))


def lobes_deg(
    geometry: Geometry, angle_deg: float, elevation_deg: float, slack: float = 0.0
) -> list[tuple[float, float]]:
    """Return a direction's grating lobes, with those that are within `slack` direction cosines of being real.

    On a line, whichever way it lies, they are cone angles as the direction is.
    """
    axes = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]]) if geometry.shape == Shape.LINE else geometry.axes
    u, v, w = axes @ direction_of(angle_deg, elevation_deg)
    lobes = [(u + du, v + dv) for du, dv in geometry.lattice.visible_lobes() if math.hypot(u + du, v + dv) <= 1 + slack]
    return [
        angles_deg_of(np.array([u, v, math.copysign(math.sqrt(max(1 - u * u - v * v, 0)), w)]) @ axes) for u, v in lobes
    ]
