"""The Cramér-Rao bound on the directions of far sources."""

import numpy as np
from numpy.typing import ArrayLike

from doastream.dsp.array import Complex, Real, coupling_matrix
from doastream.dsp.geometry import Geometry, Shape
from doastream.dsp.slopes import angle_slopes, blocks_of, coupling_slopes, model_of

_RANK_TOLERANCE = 1e-6  # The impedance model's matrices are in single precision, and on a small array dependent.
_LEAST_INFORMATION = 1e-9  # Per radian squared, so that one angle that is not measured leaves the others finite.
_MOST_VARIANCE = 1e6  # Beyond it, that floor would be the answer.


def cramer_rao_bound_deg(
    elements: int | Geometry,
    angles_deg: ArrayLike,
    snr_db: ArrayLike,
    snapshots: int,
    *,
    spacing: float = 0.5,
    elevations_deg: ArrayLike | None = None,
    port_amplitudes: ArrayLike = (1.0, 1.0),
    coupling: ArrayLike = (1.0,),
    coupling_known: bool = False,
) -> Real:
    """Return the least standard deviation that an unbiased estimate of each angle can have.

    This is the stochastic bound for uncorrelated Gaussian sources in white noise. The source covariance and the
    noise power are unknown, and so is each source's polarisation and, off a line, its elevation. An angle that the
    array does not measure, such as an elevation on a level array's horizon, has an infinite bound.

    Args:
        elements: The array's `Geometry`, or how many elements a uniform line at `spacing` has.
        snr_db: Per element, before coupling.
        elevations_deg: Given these, the result has the shape (2, sources): the azimuths' bounds and the elevations'.
            Without them the sources lie on the horizon, and the result is the azimuths' alone.
        port_amplitudes: What each of two polarisations takes from a source, as one pair or one for each source.
        coupling: The banded taps of a uniform line, or on any array the matrix C.
        coupling_known: If not, the taps after the first are unknown. For a matrix, the impedance model's
            coefficients are.
    """
    geometry = elements if isinstance(elements, Geometry) else Geometry.line(elements, spacing)
    if geometry.shape == Shape.LINE and elevations_deg is not None:
        raise ValueError("a line of elements measures no elevation, so it takes no elevations_deg")
    angles_deg = np.atleast_1d(np.asarray(angles_deg, np.float64))
    sources, ports = len(angles_deg), geometry.polarisation_count
    rises_deg = np.broadcast_to(np.asarray(0.0 if elevations_deg is None else elevations_deg, np.float64), sources)
    amplitudes = np.broadcast_to(np.asarray(port_amplitudes, np.complex128)[..., :ports], (sources, ports))
    amplitudes = amplitudes * np.sqrt(ports) / np.linalg.norm(amplitudes, axis=1, keepdims=True)

    blocks = blocks_of(geometry, angles_deg, rises_deg)
    plain = np.sum(blocks * amplitudes, axis=2)
    matrix, by_coupling = _coupling_and_slopes(geometry, np.asarray(coupling, np.complex128), plain)
    responses = matrix @ plain
    by_angle = matrix @ np.sum(angle_slopes(geometry, angles_deg, rises_deg) * amplitudes, axis=3)
    unknown = [] if coupling_known else list(by_coupling)
    if ports == 2:
        other_polarisation = matrix @ np.sum(blocks * amplitudes[:, ::-1].conj() * [1, -1], axis=2)
        unknown += [other_polarisation * only for only in np.eye(sources)]

    # With H the responses and P the source powers, the information is 2T Re tr(H_iᴴ Π H_j P Hᴴ S⁻¹ H P).
    powers = np.diag(np.broadcast_to(10 ** (np.asarray(snr_db) / 10), sources))
    gram = responses.conj().T @ responses
    values, vectors = np.linalg.eigh(powers @ np.linalg.solve(np.eye(sources) + gram @ powers, gram @ powers))
    stacked = np.array([*by_angle, *unknown])
    outside = (stacked - responses @ (np.linalg.pinv(responses) @ stacked)) @ (vectors * np.sqrt(values.clip(0)))
    own, others = np.split(outside.reshape(len(stacked), -1), [len(by_angle)])
    own = own - own @ np.linalg.pinv(others, _RANK_TOLERANCE) @ others  # What no other unknown can mimic.
    information = 2 * snapshots * (own.conj() @ own.T).real + _LEAST_INFORMATION * np.eye(len(own))
    variances = np.diag(np.linalg.inv(information)).reshape(-1, sources)
    bounds_deg = np.degrees(np.sqrt(np.where((variances > 0) & (variances < _MOST_VARIANCE), variances, np.inf)))
    return np.asarray(bounds_deg[0] if elevations_deg is None else bounds_deg)


def _coupling_and_slopes(geometry: Geometry, coupling: Complex, waves: Complex) -> tuple[Complex, Complex]:
    if coupling.shape == (geometry.elements, geometry.elements):
        model = model_of(geometry, "impedance")
        return coupling, coupling_slopes(model, len(model.prior_std), coupling, waves)
    if coupling.ndim != 1 or (len(coupling) > 1 and geometry.spacing is None):
        raise ValueError(
            f"coupling must be a matrix of shape ({geometry.elements}, {geometry.elements}), or the taps of a uniform "
            f"line; got the shape {coupling.shape} for {geometry}"
        )
    matrix = coupling_matrix(coupling, geometry.elements)
    return matrix, coupling_slopes(model_of(geometry, "banded"), len(coupling) - 1, matrix, waves)
