"""The array model and the bound, against geometry and the general formula."""

import numpy as np
import pytest

from doastream.dsp import coupling_matrix, cramer_rao_bound_deg, steering
from tests.dsp.scenes import TAPS, plane_waves, spherical_waves, toeplitz


def test_steering_matches_plane_and_spherical_waves():
    angles_deg = [-61.0, 12.5]
    far, near = steering(9, angles_deg, 0.4), steering(9, angles_deg, 0.5, [20, 35])

    np.testing.assert_allclose(far / far[0], plane_waves(9, angles_deg, 0.4), atol=1e-12)
    np.testing.assert_allclose(near, spherical_waves(9, angles_deg, [20, 35]), atol=1e-12)


def test_coupling_matrix_is_banded_symmetric_toeplitz():
    np.testing.assert_array_equal(coupling_matrix(TAPS, 12), toeplitz(TAPS, 12))


@pytest.mark.parametrize("coupling_known", [False, True])
def test_bound_matches_the_slepian_bangs_formula(coupling_known):
    elements, count = 16, 100

    def covariance(p):
        responses = toeplitz([1, *(p[7:11] + 1j * p[11:15])], elements) @ plane_waves(elements, p[:2])
        sources = np.array([[p[2], p[4] + 1j * p[5]], [p[4] - 1j * p[5], p[3]]])
        return responses @ sources @ responses.conj().T + p[6] * np.eye(elements)

    truth = np.array([-11.3, 3.7, 10**0.5, 1, 0, 0, 1, *TAPS[1:].real, *TAPS[1:].imag])
    nudges = 1e-6 * np.eye(15)[: 7 if coupling_known else 15]
    slopes = [np.linalg.solve(covariance(truth), covariance(truth + d) - covariance(truth - d)) / 2e-6 for d in nudges]
    information = count * np.array([[np.trace(a @ b).real for a in slopes] for b in slopes])

    bound = cramer_rao_bound_deg(elements, truth[:2], [5, 0], count, coupling=TAPS, coupling_known=coupling_known)

    np.testing.assert_allclose(bound, np.sqrt(np.diag(np.linalg.inv(information))[:2]), rtol=1e-5)
