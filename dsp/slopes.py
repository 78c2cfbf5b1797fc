"""How an array's responses change with a direction and with the coupling, for bounds, error bars and calibration."""

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.coupling import Banded, CouplingModel, Impedance
from doastream.dsp.geometry import Geometry, Shape
from doastream.dsp.results import CouplingKind

_NUDGE_DEG = 1e-5  # A central difference over this is good to seven digits on the largest array.


def model_of(geometry: Geometry, kind: CouplingKind | str) -> CouplingModel:
    if CouplingKind(kind) == CouplingKind.IMPEDANCE:
        return Impedance(geometry)
    return Banded(geometry)


def blocks_of(geometry: Geometry, angles_deg: Real, elevations_deg: Real) -> Complex:
    """Return the uncoupled responses with the shape (elements, sources, polarisations), even for one polarisation."""
    shape = geometry.elements, len(angles_deg), geometry.polarisation_count
    return geometry.steering(angles_deg, elevations_deg).reshape(shape)


def angle_slopes(geometry: Geometry, angles_deg: Real, elevations_deg: Real) -> Complex:
    """Return the blocks' derivatives per radian: by each source's azimuth and then, off a line, by each's elevation.

    The shape is (angles, elements, sources, polarisations).
    """
    nudges = _NUDGE_DEG * np.eye(2)[: 1 if geometry.shape == Shape.LINE else 2]
    changes = [
        blocks_of(geometry, angles_deg + turn, elevations_deg + rise)
        - blocks_of(geometry, angles_deg - turn, elevations_deg - rise)
        for turn, rise in nudges
    ]
    only = np.eye(len(angles_deg))[:, None, :, None]
    return np.asarray(np.concatenate([change * only for change in changes]) / np.radians(2 * _NUDGE_DEG))


def coupling_slopes(model: CouplingModel, count: int, matrix: Complex, waves: Complex) -> Complex:
    """Return the derivatives of C × `waves` by the model's first `count` coefficients, where C is `matrix`."""
    flat = waves.reshape(len(waves), -1)
    if model.inverted:
        coupled = matrix @ flat
        slopes = [-matrix @ (pattern @ coupled) for pattern in model.matrices(count)]
    else:
        slopes = [model.matrix(only) @ flat - flat for only in np.eye(count, dtype=np.complex128)]
    return np.array(slopes, np.complex128).reshape(count, *waves.shape)
