"""The sources' powers for given responses. They are the fixed point of Eq. 37, which scoring reaches in a round or two.

Only the least-squares waveforms matter: their covariance is measured, and the model expects P + σ² (Hᴴ H)⁻¹.
"""

import numpy as np

from doastream.dsp.array import Complex, Indices
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.linalg import adjoint, product, squared, whitener
from doastream.dsp.imbsbl.tuning import LEAST_POWER

_MOST_ROUNDS = 12
_SETTLED_NATS = 1e-3


@routine
def best_powers(
    waveforms: Complex, leakage: Complex, noise: float, group: Indices, count: float
) -> tuple[Complex, Complex, float]:
    """Return P, the inverse of the covariance that it leads to, and the cost per snapshot. P is 0 between groups."""
    size = len(group)
    trial, expected = np.zeros((size, size), np.complex128), np.empty((size, size), np.complex128)
    for i in range(size):
        for j in range(size):
            if group[i] == group[j]:
                trial[i, j] = waveforms[i, j] - noise * leakage[i, j]
    powers, precision, least = trial, expected, np.inf
    for _ in range(_MOST_ROUNDS):
        _raise_to_floor(trial, leakage, LEAST_POWER * noise, group)
        for i in range(size):
            for j in range(size):
                expected[i, j] = trial[i, j] + noise * leakage[i, j]
        factor = whitener(expected)
        inverse, cost = product(adjoint(factor), factor), 0.0
        for i in range(size):
            cost -= 2 * np.log(factor[i, i].real)
            for j in range(size):
                cost += (inverse[i, j] * waveforms[j, i]).real
        if (least - cost) * count < _SETTLED_NATS:
            break
        powers, precision, least = trial, inverse, cost

        excess, imbalance, free = product(product(inverse, waveforms), inverse), 0.0, group.copy()
        for i in range(size):
            for j in range(size):
                excess[i, j] -= inverse[i, j]
            if excess[i, i].real < 0 and trial[i, i].real < 2 * LEAST_POWER * noise * leakage[i, i].real:
                free[i] = -1  # It would only be raised again, and its neighbours would have made up for nothing.
        for i in range(size):
            for j in range(size):
                if free[i] == free[j] >= 0:
                    imbalance += squared(excess[i, j]) / (inverse[i, i].real * inverse[j, j].real)
        if imbalance * count < _SETTLED_NATS:
            break
        trial = scoring_step(scoring_whitener(inverse, free), excess, free)
        for i in range(size):
            for j in range(size):
                trial[i, j] += powers[i, j]
    return powers, precision, least


@routine
def _entries(group: Indices) -> Indices:
    """Return the row and column of each entry of P that is free."""
    entries, count = np.empty((len(group) ** 2, 2), np.int64), 0
    for i in range(len(group)):
        for j in range(len(group)):
            if group[i] == group[j] >= 0:
                entries[count, 0], entries[count, 1] = i, j
                count += 1
    return entries[:count]


@routine
def scoring_whitener(precision: Complex, group: Indices) -> Complex:
    """Return the whitener of the Fisher information per snapshot on the free entries of P."""
    entries = _entries(group)
    information = np.empty((len(entries), len(entries)), np.complex128)
    for e in range(len(entries)):
        for f in range(e + 1):
            information[e, f] = precision[entries[e, 0], entries[f, 0]] * precision[entries[f, 1], entries[e, 1]]
    return whitener(information)


@routine
def scoring_step(factor: Complex, excess: Complex, group: Indices) -> Complex:
    """Return the change D of P's free entries for which precision D precision equals `excess` on those entries."""
    entries, change = _entries(group), np.zeros(excess.shape, np.complex128)
    for e in range(len(entries)):
        white = 0j
        for f in range(e + 1):
            white += factor[e, f] * excess[entries[f, 0], entries[f, 1]]
        for f in range(e + 1):
            change[entries[f, 0], entries[f, 1]] += factor[e, f].conjugate() * white
    return change


@routine
def _raise_to_floor(powers: Complex, leakage: Complex, floor: float, group: Indices) -> None:
    """Make each group's block of P at least `floor` times its block of the leakage, in place."""
    members = np.empty(len(group), np.int64)
    for i in range(len(group)):
        size = 0
        for j in range(len(group)):
            if group[j] == group[i]:
                members[size] = j
                size += 1
        if size == 1:
            powers[i, i] = max(powers[i, i].real, floor * leakage[i, i].real)
        elif members[0] == i:
            block, metric = np.empty((size, size), np.complex128), np.empty((size, size), np.complex128)
            for a in range(size):
                for b in range(size):
                    block[a, b], metric[a, b] = powers[members[a], members[b]], leakage[members[a], members[b]]
            factor = whitener(metric)
            values, vectors = np.linalg.eigh(product(product(factor, block), adjoint(factor)))
            vectors = product(product(metric, adjoint(factor)), np.ascontiguousarray(vectors))
            for n in range(size):
                for a in range(size if values[n] < floor else 0):
                    for b in range(size):
                        powers[members[a], members[b]] += (
                            (floor - values[n]) * vectors[a, n] * vectors[b, n].conjugate()
                        )
