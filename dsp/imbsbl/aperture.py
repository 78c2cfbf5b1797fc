"""An array's geometry and the caller's sector, laid out for the kernels."""

import math

import numpy as np

from doastream.dsp.array import Real
from doastream.dsp.compiled import kernel
from doastream.dsp.geometry import Geometry, Shape, direction_of
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.bearings import angles_of, in_sector
from doastream.dsp.imbsbl.columns import likeliest_lobe, rim
from doastream.dsp.imbsbl.records import APERTURE_CONSTANTS, Aperture
from doastream.dsp.options import Options

_SPHERE_CELLS_PER_BEAM = 4


def aperture_of(geometry: Geometry, options: Options) -> Aperture:
    # Without a stated sector, every real direction is allowed, so that a grating lobe is flagged.
    azimuths = np.radians(options.sector_deg or (-180, 180))
    elevations = np.radians(options.elevation_sector_deg or (-90, 90))
    centre, side = _sector_centre(geometry, azimuths, elevations)
    lattice, axes = geometry.lattice, geometry.axes * np.array([[1], [1], [side]])
    extents, places = lattice.sites.max(axis=0) + 1, geometry.positions @ axes.T
    beams = (np.sqrt(12) * places.std(axis=0)[:2] * np.minimum(lattice.periods, 2))[: geometry.shape]
    box = 2 * extents - 1
    sites = lattice.sites @ np.array([box[1], 1, box[0] * box[1]])
    is_panel = geometry.shape == Shape.FLAT and not geometry.is_level
    ignores_far_lobes = is_panel and not (options.sector_deg or options.elevation_sector_deg)

    constants = np.zeros(1, APERTURE_CONSTANTS)
    for name, value in {
        "dimensions": geometry.shape,
        "polarisations": geometry.polarisation_count,
        "axes": axes,
        "beamwidth": geometry.beamwidth,
        "greatest_curvature": 1 / max(tuning.NEAREST_WAVELENGTHS, tuning.NEAREST_APERTURES * geometry.aperture),
        "log_looks": np.log(np.maximum(tuning.LOOKS_PER_BEAM * beams, 1)).sum(),
        "period_u": lattice.periods[0],
        "period_v": lattice.periods[1],
        "extent_u": extents[0],
        "extent_v": extents[1],
        "extent_w": extents[2],
        "in_order": (np.diff(sites) == -1).all(),
        "layer_step": side * lattice.steps[2],
        "cells_u": lattice.cells[0],
        "cells_v": lattice.cells[1],
        "centre_u": centre[0],
        "centre_v": centre[1],
        "azimuth_centre": azimuths.mean(),
        "azimuth_reach": np.ptp(azimuths) / 2,
        "elevation_centre": elevations.mean(),
        "elevation_reach": np.ptp(elevations) / 2,
        "least_lobe_gain": tuning.LEAST_LOBE_GAIN * ignores_far_lobes,
        "counted": options.sources is not None,
    }.items():
        constants[name] = value
    aperture = Aperture(
        elements=np.ascontiguousarray([*places.T, (places**2).sum(axis=1), geometry.polarisations]),
        lobes=np.ascontiguousarray(lattice.lobes),
        sites=sites,
        cells=_cells(geometry),
        twiddles=np.exp(-2j * np.pi * np.arange(max(lattice.cells)) / max(lattice.cells)).astype(np.complex64),
        constants=constants,
    )
    return aperture if geometry.shape == Shape.SOLID else aperture._replace(cells=_real_cells(aperture))


def _sector_centre(geometry: Geometry, azimuths: Real, elevations: Real) -> tuple[list[float], int]:
    """Return the sector's middle in u and v, and -1 if it lies mostly behind a flat array, or else 1."""
    if geometry.shape == Shape.LINE:
        return [np.sin(azimuths).mean(), 0.0], 1
    grid = np.meshgrid(*(np.degrees(np.linspace(low, high, 17)) for low, high in (azimuths, elevations)))
    directions = direction_of(*grid).reshape(-1, 3) @ geometry.axes.T
    side = -1 if geometry.shape == Shape.FLAT and directions[:, 2].mean() < -0.1 else 1
    depths = side * directions[:, 2]
    seen = directions[depths >= min(depths.max(), -1e-9), :2]
    return ((seen.min(axis=0) + seen.max(axis=0)) / 2).tolist(), side


def _cells(geometry: Geometry) -> Real:
    """Return the FFT's cells: one period of them, or on a solid array those nearest to an even cover of the sphere."""
    sizes, steps = np.array(geometry.lattice.cells)[:, None], geometry.lattice.steps[:2, None]
    per_cosine = np.where(steps > 0, sizes * steps, 1)
    if geometry.shape == Shape.SOLID:
        index = np.arange(max(int(4 * np.pi * (_SPHERE_CELLS_PER_BEAM / geometry.beamwidth) ** 2), 200)) + 0.5
        w, turn = 1 - 2 * index / len(index), np.pi * (1 + math.sqrt(5)) * index  # A Fibonacci spiral.
        cosines = np.rint(np.sqrt(1 - w**2) * np.array([np.cos(turn), np.sin(turn)]) * per_cosine) / per_cosine
    else:
        reaches = np.minimum(np.ceil(2 * sizes * steps), sizes // 2)[:, 0]
        along = (np.arange(-reach, reach + 1)[:size] for reach, size in zip(reaches, sizes[:, 0], strict=True))
        cosines = np.reshape(np.meshgrid(*along), (2, -1)) / per_cosine
        w = np.sqrt(np.maximum(1 - (cosines**2).sum(axis=0), 0))
    return np.ascontiguousarray([*cosines, w, *np.rint(cosines * per_cosine) % sizes])


@kernel
def _real_cells(aperture: Aperture) -> Real:
    """Return the cells of a line or a flat array, each moved to its likeliest lobe, less those that no wave reaches."""
    cells, kept = aperture.cells.copy(), 0
    for cell in range(cells.shape[1]):
        u, v = likeliest_lobe(aperture, cells[0, cell], cells[1, cell])
        if u * u + v * v <= rim(aperture) ** 2:
            cells[0, kept], cells[1, kept], cells[2, kept] = u, v, np.sqrt(max(1 - u * u - v * v, 0.0))
            cells[3, kept], cells[4, kept] = cells[3, cell], cells[4, cell]
            kept += 1
    return cells[:, :kept].copy()


@kernel
def cell_angles(aperture: Aperture) -> Real:
    """Return each cell's azimuth and elevation in degrees, and 1 if it is in the sector."""
    cells, half_beam = aperture.cells, min(aperture.constants[0]["beamwidth"], 1.0) / 2
    angles = np.empty((3, cells.shape[1]))
    for cell in range(cells.shape[1]):
        azimuth, elevation = angles_of(aperture, cells[0, cell], cells[1, cell], cells[2, cell])
        angles[0, cell], angles[1, cell] = np.degrees(azimuth), np.degrees(elevation)
        angles[2, cell] = in_sector(aperture, cells[0, cell], cells[1, cell], cells[2, cell], half_beam)
    return angles
