"""The coupling's evidence, summed over windows in information form, with the directions marginalised out."""

from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Real
from doastream.dsp.compiled import borrower, routine
from doastream.dsp.imbsbl.derivatives import System
from doastream.dsp.imbsbl.descent import ANYWHERE, TAP_PRECISIONS, Solution, tap_parameter
from doastream.dsp.imbsbl.linalg import whitened, whitener
from doastream.dsp.imbsbl.state import Memory, Model, Prior, Setup

MEMORY_WINDOWS = 256.0  # Of samples that hold a source. Silence forgets nothing.
RECENT_WINDOWS = 24.0
USUAL_TAPS = 5
JUMP_SIGMAS = 9.0
_DRIFT_TEST_WINDOWS = 4  # Both parts change too slowly to be worth comparing on every window.
_DRIFT_SIGMAS = 2.0  # The recent part scatters half as much as its information says, so this is about 7.


class Evidence(NamedTuple):
    """What some data says of the taps' real and imaginary parts."""

    information: Real
    information_mean: Real


@routine
def window_evidence(system: System, linearised_at: Model) -> Evidence:
    """Return what one window alone says of the taps, whatever its sources' directions are."""
    first, size = system.geometric, len(system.gradient)
    joint, gradient = system.information.copy(), system.gradient.copy()
    for p in range(first):
        pivot = abs(joint[p, p]) + 1e-9 * abs(system.information[p, p]) + ANYWHERE
        for i in range(p + 1, size):
            factor = joint[i, p] / pivot
            gradient[i] -= factor * gradient[p]
            for j in range(size):
                joint[i, j] -= factor * joint[p, j]
    information, information_mean = np.empty((size - first, size - first)), np.empty(size - first)
    for i in range(size - first):
        information_mean[i] = -gradient[first + i]
        for j in range(size - first):
            information[i, j] = joint[first + i, first + j]
            information_mean[i] += information[i, j] * tap_parameter(linearised_at, j)
    return Evidence(information, information_mean)


@routine
def disagreement(evidence: Evidence, model: Model, inflation: float) -> float:
    """Return how far some evidence lies from the model's taps, in about sigmas of its χ²."""
    information, information_mean = evidence
    size = min(len(information_mean), 2 * len(model.coupling))  # Up to the tap that is measured but not used.
    total, pull = np.empty((size, size)), np.empty(size)
    for i in range(size):
        pull[i] = information_mean[i] / inflation
        for j in range(size):
            total[i, j] = information[i, j] / inflation
            pull[i] -= total[i, j] * tap_parameter(model, j)
        total[i, i] += TAP_PRECISIONS[i]
    factor, chi_squared = whitener(total), 0.0
    for i in range(size):
        chi_squared += whitened(factor, pull, i) ** 2
    return float((chi_squared - size) / np.sqrt(size + 20))


@routine
def choose_taps(solution: Solution, prior: Prior, setup: Setup) -> int:
    """Return the count of taps, up to one more than now, with the greatest marginal likelihood."""
    if setup.taps or not solution.converged or len(solution.model.sources) == 0:
        return len(solution.model.coupling)
    total, total_mean = window_evidence(solution.system, solution.linearised_at)
    size = len(total_mean)
    for i in range(size):
        total_mean[i] = total_mean[i] / solution.inflation + prior.weight * prior.information_mean[i]
        for j in range(size):
            total[i, j] = total[i, j] / solution.inflation + prior.weight * prior.information[i, j]
        total[i, i] += TAP_PRECISIONS[i]
    factor = whitener(total)  # Its leading rows are those of every shorter model too.
    best, best_evidence, evidence = 1, 0.0, 0.0
    for i in range(size):
        evidence += whitened(factor, total_mean, i) ** 2 / 2 + np.log(factor[i, i] * np.sqrt(TAP_PRECISIONS[i]))
        if i % 2:
            taps = 2 + i // 2
            # The usual taps go only when the data shows them to be empty; more must earn their place.
            evidence += 1.0 if taps <= USUAL_TAPS else -4.0
            if evidence > best_evidence:
                best, best_evidence = taps, evidence
    return best


@routine
def forget(memory: Memory, first_parameter: int) -> None:
    """Clear what the pool holds on the parameters from `first_parameter` on."""
    size = memory.information_mean.shape[1]
    for part in range(2):
        for i in range(first_parameter, size):
            memory.information_mean[part, i] = 0
            for j in range(size):
                memory.information[part, i, j] = memory.information[part, j, i] = 0


@routine
def _is_sound(information: Real, information_mean: Real) -> bool:
    """Return whether evidence is finite and positive definite, which rounding can spoil in a degenerate fit."""
    rest = information.copy()
    for p in range(len(rest)):
        pivot = rest[p, p] + 0.01 * TAP_PRECISIONS[p]
        if not (0 < pivot < np.inf and abs(information_mean[p]) < np.inf):
            return False
        for i in range(p + 1, len(rest)):
            for j in range(p + 1, i + 1):
                rest[i, j] -= rest[i, p] * rest[j, p] / pivot
    return True


@routine
def part_in_use(memory: Memory) -> int:
    """Return which part of the pool stands for the coupling: the recent one while it drifts, or else the whole."""
    return int(memory.status[0].drifting_windows > 0)


@borrower
def absorb(memory: Memory, solution: Solution, evidence: Evidence, count: float, new_count: float) -> None:
    """Add a window's evidence to both parts of the pool. While they disagree, the coupling is drifting."""
    status, (information, information_mean) = memory.status[0], evidence
    if not (solution.converged and _is_sound(information, information_mean)):
        return
    size, share, used = len(information_mean), new_count / count, part_in_use(memory)
    # Misfit repeats in every window, so a whole memory of such windows is worth no more than one.
    trust = 1 / (1 + (solution.inflation - 1) * MEMORY_WINDOWS)
    brought = trust * _trace(information, size)
    for part in range(2):
        # A window pushes out no more than it brings, so neither a poor nor a faint one erodes what is known.
        length = RECENT_WINDOWS if part else MEMORY_WINDOWS
        kept = np.exp(-share * min(1 / length, 2 * brought / _trace(memory.information[part], size)))
        for i in range(size):
            memory.information_mean[part, i] *= kept
            memory.information_mean[part, i] += share * trust * information_mean[i]
            for j in range(size):
                memory.information[part, i, j] *= kept
                memory.information[part, i, j] += share * trust * information[i, j]
        if part == used:
            status.held_snapshots = min(status.held_snapshots * kept + new_count, length * count)
    status.pooled_snapshots += new_count
    status.changed_windows -= share

    other = Evidence(memory.information[1 - used], memory.information_mean[1 - used])
    surer = _trace(other.information, size) / _trace(memory.information[used], size)
    due = status.windows_to_search % _DRIFT_TEST_WINDOWS == 0
    if due and disagreement(other, solution.model, max(surer, 1.0)) > _DRIFT_SIGMAS:
        status.drifting_windows = 4 * RECENT_WINDOWS
    elif used:
        status.drifting_windows -= share
        if status.drifting_windows <= 0:  # The long memory starts again from where the coupling has come to rest.
            for i in range(size):
                memory.information_mean[0, i] = memory.information_mean[1, i]
                for j in range(size):
                    memory.information[0, i, j] = memory.information[1, i, j]


@routine
def _trace(matrix: Real, size: int) -> float:
    total = 1e-30
    for i in range(size):
        total += abs(matrix[i, i])
    return total
