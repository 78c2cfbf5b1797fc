"""What is believed of the coupling before a window: a model, how many of its coefficients count, and their prior."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.compiled import kernel
from doastream.dsp.coupling import CouplingModel
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.linalg import whitened, whitener
from doastream.dsp.imbsbl.records import Freedom
from doastream.dsp.imbsbl.window import coupling_of
from doastream.dsp.results import CouplingKind

HELD_STILL = Freedom(np.empty((0, 1, 1), np.complex64), False, np.empty((0, 0)), np.empty(0))


@dataclass(frozen=True, eq=False)
class Belief:
    """The parameters are the real and imaginary parts of each coefficient in turn."""

    model: CouplingModel
    count: int  # How many coefficients are in use.
    information: Real  # What earlier windows said of the parameters that are measured, without the model's own prior.
    information_mean: Real  # `information` times their mean.
    price: float = 0.0  # The odds against it, in nats, beside the belief that the search started from.
    weight: float = 1.0  # How far its history has been faded.

    @classmethod
    @functools.lru_cache(maxsize=16)  # Each keeps its model alive, which on the largest arrays holds tens of megabytes.
    def fresh(cls, model: CouplingModel, count: int) -> Self:
        """Return the belief that has seen no data."""
        size = 2 * _measured(model, count)
        return cls(model, count, np.zeros((size, size)), np.zeros(size), _tap_price(model, count))

    @functools.cached_property
    def has_history(self) -> bool:
        return bool(self.information.any())

    @functools.cached_property
    def own_precision(self) -> Real:
        """The diagonal of the model's prior, for each parameter that is measured."""
        return np.repeat(2 / self.model.prior_std[: len(self.information_mean) // 2] ** 2, 2)

    @functools.cached_property
    def freedom(self) -> Freedom:
        size = 2 * self.count
        precision = self.information[:size, :size] + np.diag(self.own_precision[:size])
        mean = np.asarray(np.linalg.solve(precision, self.information_mean[:size]), np.float64)
        return Freedom(self.model.matrices(len(self.information_mean) // 2), self.model.inverted, precision, mean)

    @functools.cached_property
    def coefficients(self) -> Complex:
        return self.freedom.mean.view(np.complex128)

    @functools.cached_property
    def coupling(self) -> Complex64:
        """C at the mean, as the kernels store it."""
        return self.coupling_at(self.coefficients)

    def coupling_at(self, coefficients: Complex) -> Complex64:
        if not coefficients.any():
            return np.ones((self.model.geometry.elements, 1), np.complex64)
        return coupling_of(self.freedom.matrices, self.model.inverted, coefficients)

    @functools.cached_property
    def taps(self) -> tuple[Complex, Real]:
        """The middle element's coupling to itself and each further neighbour, and its standard deviation."""
        return self.taps_at(self.coefficients, self.freedom.precision)

    def taps_at(self, coefficients: Complex, precision: Real) -> tuple[Complex, Real]:
        taps, slopes = self.model.neighbour_taps(coefficients)
        return taps, _deviations(slopes, precision)

    def evidences(self, information: Real, information_mean: Real, weight: float = 1.0) -> Real:
        """Return the log evidence for 0, 1, 2... coefficients, from the history times `weight` and these data."""
        return _nested_evidences(
            weight * self.information + information,
            weight * self.information_mean + information_mean,
            self.own_precision,
        )

    def past_evidences(self, weight: float = 1.0) -> Real:
        return _nested_evidences(weight * self.information, weight * self.information_mean, self.own_precision)

    def with_count(self, count: int) -> Self:
        """Return the belief with more or fewer coefficients, which pays for what the history says against that."""
        if not self.has_history:
            return self.fresh(self.model, count)
        past, size = self.past_evidences(), 2 * _measured(self.model, count)
        price = self.price + self.count_prices[count] - self.count_prices[self.count] + past[self.count] - past[count]
        growth = max(size - len(self.information_mean), 0)
        information = np.pad(self.information[:size, :size], (0, growth))
        return type(self)(
            self.model, count, information, np.pad(self.information_mean[:size], (0, growth)), price, self.weight
        )

    @functools.cached_property
    def count_prices(self) -> Real:
        return np.array([_tap_price(self.model, count) for count in range(len(self.information_mean) // 2 + 1)])

    def faded(self, weight: float, price: float = 0.0) -> Self:
        """Return the belief whose history counts only `weight` times as much."""
        information, information_mean = weight * self.information, weight * self.information_mean
        return replace(
            self,
            information=information,
            information_mean=information_mean,
            price=self.price + price,
            weight=self.weight * weight,
        )


def _measured(model: CouplingModel, count: int) -> int:
    """One tap more than is used is measured, so that the evidence for it can build up."""
    return min(count + (model.kind == CouplingKind.BANDED), len(model.prior_std))


def _tap_price(model: CouplingModel, count: int) -> float:
    if model.kind != CouplingKind.BANDED:
        return 0.0
    beyond = count - min(tuning.USUAL_TAPS - 1, len(model.prior_std))
    return beyond * tuning.EXTRA_TAP_PRICE if beyond > 0 else -beyond * tuning.MISSING_TAP_PRICE


@kernel
def _nested_evidences(information: Real, information_mean: Real, own_precision: Real) -> Real:
    total = information.copy()
    for i in range(len(total)):
        total[i, i] += own_precision[i]
    factor = whitener(total)  # Its leading rows are those of every smaller model too.
    evidences, evidence = np.zeros(len(total) // 2 + 1), 0.0
    for i in range(len(total)):
        evidence += whitened(factor, information_mean, i) ** 2 / 2 + np.log(factor[i, i] * np.sqrt(own_precision[i]))
        evidences[i // 2 + 1] = evidence
    return evidences


@kernel
def _deviations(slopes: Complex, precision: Real) -> Real:
    """Return the standard deviations of complex values with these derivatives by the coefficients."""
    factor, variances = whitener(precision), np.zeros(len(slopes))
    for tap in range(len(slopes)):
        for row in range(len(factor)):
            change = 0j
            for b in range(slopes.shape[1]):
                change += slopes[tap, b] * complex(factor[row, 2 * b], factor[row, 2 * b + 1])
            variances[tap] += change.real**2 + change.imag**2
    return np.sqrt(variances)
