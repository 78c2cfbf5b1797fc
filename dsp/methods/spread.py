"""Sources that are spread in angle, by pattern-coupled SBL on a line of angles with snapshots for delay taps."""

import numpy as np
import scipy.ndimage

from doastream.dsp.methods.evidence import MAX_ITERATIONS
from doastream.dsp.methods.problem import Fit, Problem, Spread
from doastream.dsp.pattern_coupled.solver import solve

NOISE_RANGE = (1.0, 1.5)  # Of the noise that the small eigenvalues show.
OCCUPIED_SHARE_OF_NOISE = 0.02  # A cell belongs to a source if its power, after the array's gain, is above this...
OCCUPIED_SHARE_OF_PEAK = 1e-4  # ...and this.
FINER = 2
TOLERANCE = 1e-7


def pcsbl(problem: Problem) -> Fit:
    """Each run of occupied cells is a source. Its centre and width are the mean and RMS spread of its power."""
    grid_deg = problem.grid_deg(FINER)
    responses = problem.responses(grid_deg)
    solution = solve(
        responses,
        problem.equivalent_snapshots(),
        grid_deg.shape,
        (NOISE_RANGE[0] * problem.noise_power, NOISE_RANGE[1] * problem.noise_power),
        tolerance=TOLERANCE,
        max_iterations=MAX_ITERATIONS,
    )
    power = np.mean(np.abs(solution.mean) ** 2, axis=1)
    least = max(OCCUPIED_SHARE_OF_NOISE * problem.noise_power / problem.elements, OCCUPIED_SHARE_OF_PEAK * power.max())
    runs = [run for (run,) in scipy.ndimage.find_objects(scipy.ndimage.label(power > least)[0])]
    runs = sorted(runs, key=lambda run: -power[run].sum())[: problem.sources]
    spread = Spread(
        width_deg=np.sqrt([np.cov(grid_deg[run], aweights=power[run], bias=True) for run in runs]),
        powers=np.array([np.mean(np.abs(responses[:, run] @ solution.mean[run]) ** 2) for run in runs]),
    )
    centres_deg = np.array([np.average(grid_deg[run], weights=power[run]) for run in runs])
    return Fit(
        centres_deg, grid_deg, power, spread=spread, iterations=solution.iterations, converged=solution.converged
    )
