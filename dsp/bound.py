"""The Cramér-Rao bound on the angles of far sources."""

import numpy as np
from numpy.typing import ArrayLike

from doastream.dsp.array import Real, coupling_matrix, positions_wavelengths, steering


def cramer_rao_bound_deg(
    elements: int,
    angles_deg: ArrayLike,
    snr_db: ArrayLike,
    snapshots: int,
    *,
    spacing: float = 0.5,
    coupling: ArrayLike = (1.0,),
    coupling_known: bool = False,
) -> Real:
    """Return the least standard deviation that an unbiased estimate of each angle can have.

    This is the stochastic bound for uncorrelated Gaussian sources in white noise. The source covariance and the
    noise power are unknown; so are the taps of `coupling` after the first, unless `coupling_known`.
    `snr_db` is per element, before coupling.
    """
    angles_deg, taps = np.atleast_1d(angles_deg), np.asarray(coupling)
    sources = len(angles_deg)
    plain = steering(elements, angles_deg, spacing)
    matrix = coupling_matrix(taps, elements)
    responses = matrix @ plain
    turn = -2j * np.pi * np.outer(positions_wavelengths(elements, spacing), np.cos(np.radians(angles_deg)))
    derivatives = [matrix @ (turn * plain) * only for only in np.eye(sources)]
    if not coupling_known:
        by_tap = [coupling_matrix(only, elements) @ plain for only in np.eye(len(taps))[1:]]
        derivatives += [unit * derivative for derivative in by_tap for unit in (1, 1j)]

    # With H the responses and P the source powers, the information is 2T Re tr(H_iᴴ Π H_j P Hᴴ S⁻¹ H P).
    powers = np.diag(np.broadcast_to(10 ** (np.asarray(snr_db) / 10), sources))
    gram = responses.conj().T @ responses
    weight = powers @ np.linalg.solve(np.eye(sources) + gram @ powers, gram @ powers)
    stacked = np.array(derivatives)
    outside = stacked - responses @ (np.linalg.pinv(responses) @ stacked)
    flat = outside.reshape(len(stacked), -1)
    information = 2 * snapshots * (flat.conj() @ (outside @ weight).reshape(flat.shape).T).real
    return np.asarray(np.degrees(np.sqrt(np.diag(np.linalg.inv(information))[:sources])))
