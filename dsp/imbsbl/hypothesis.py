"""A fitted model and its evidence, and the data that rival models are fitted to."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex, Complex64
from doastream.dsp.compiled import for_types_of, kernel
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.belief import HELD_STILL, Belief
from doastream.dsp.imbsbl.columns import columns_of
from doastream.dsp.imbsbl.records import SOURCE, Aperture, Model, Solution, Summary, Table, Weighting, Window
from doastream.dsp.imbsbl.setup import Setup, setup_for
from doastream.dsp.imbsbl.solve import solve
from doastream.dsp.imbsbl.window import multiply, prepare
from doastream.dsp.options import Options

NO_SOURCES = np.zeros(0, SOURCE)


@dataclass(eq=False)
class Observation:
    """One window's data."""

    setup: Setup
    scatter: Complex64  # The lower triangle of Σ x xᴴ.
    count: float  # How many independent snapshots it is worth.
    first_half: Callable[[], Complex64 | None]  # The same sum over the window's first half, if that is known.
    any_colour: bool = False  # Whether any smooth floor may be put down to noise, even on a short array.

    @functools.cached_property
    def early(self) -> Complex64 | None:
        return self.first_half()

    def weighted(self, weighting: Weighting, price: float = 0.0) -> "Weighted":
        return Weighted(self, weighting, prepare(self.scatter, weighting, self.count), price)


class Weighted(NamedTuple):
    observation: Observation
    weighting: Weighting
    window: Window
    price: float  # What the weighting costs in nats, beside the one that the search started from.


class Hypothesis(NamedTuple):
    data: Weighted
    belief: Belief
    free: bool  # Whether the coupling was fitted, and not held at the belief's mean.
    correlated: bool
    solution: Solution
    summary: Summary
    rank: tuple[int, float]  # Lower is better: how many sources short of the caller's count it is, and -log evidence.

    @property
    def setup(self) -> Setup:
        return self.data.observation.setup

    @property
    def window(self) -> Window:
        return self.data.window

    @property
    def sources(self) -> Table:
        return self.solution.sources

    @property
    def basis(self) -> Complex:
        return self.solution.basis

    @property
    def explained(self) -> Complex:
        return self.solution.explained

    @property
    def has_innovation(self) -> bool:
        return self.window.snapshots >= len(self.solution.basis) + 2

    @property
    def peak_power(self) -> float:
        """The scan's peak over the mean of all the noise, its own included, as a source's level is."""
        dimensions = self.window.live - len(self.solution.basis)
        return self.summary.peak_level * dimensions / max(self.summary.peak_level + dimensions - 1, 1)

    @property
    def leaves_misfit(self) -> bool:
        """Whether a better response could raise the evidence. Few snapshots cannot show that it could not."""
        return self.summary.excess_sigmas > tuning.WORTH_A_LOOK_SIGMAS or not self.has_innovation

    def points(self) -> Table:
        """Return the sources without their spreads."""
        points = self.sources.copy()
        points["orders"] = 1
        return points

    def responses(self, sources: Table, coupling: Complex64) -> Complex:
        """Return the coupled response of each of the sources' columns, as rows, on every channel."""
        return _responses(self.setup.aperture, sources, coupling)

    def with_sources(
        self, sources: Table, correlated: bool | None = None, aperture: Aperture | None = None
    ) -> "Hypothesis":
        """Refit from other sources."""
        correlated = (self.correlated if correlated is None else correlated) and len(sources) > 1
        model = Model(sources, correlated, self.solution.coefficients, self.solution.coupling)
        return fitted(self.data, model, self.belief, self.free, aperture)

    def with_start(
        self, sources: Table, coefficients: Complex, belief: Belief | None = None, free: bool = True
    ) -> "Hypothesis":
        """Refit from other sources and another coupling."""
        belief = belief or self.belief
        coupling = belief.coupling if coefficients is belief.coefficients else belief.coupling_at(coefficients)
        model = Model(sources, self.correlated, coefficients, coupling)
        return fitted(self.data, model, belief, free)

    def with_belief(self, belief: Belief, free: bool = True) -> "Hypothesis":
        """Refit under another belief, starting from its mean."""
        return self.with_start(self.sources, belief.coefficients, belief, free)

    def with_related_belief(self, belief: Belief) -> "Hypothesis":
        """Refit under another belief about the same model, starting from the coupling that has been reached."""
        reached = np.zeros(belief.count, np.complex128)
        reached[: self.belief.count] = self.solution.coefficients[: belief.count]
        return self.with_start(self.sources, reached, belief)

    def with_weighting(self, weighting: Weighting, price: float) -> "Hypothesis":
        """Refit with the same channels weighted otherwise."""
        data, live = self.data.observation.weighted(weighting), weighting.samples > 0
        # The evidence is for the weighted samples, so the weights' Jacobian makes it comparable.
        scales = (
            data.window.unit / self.window.unit * (self.data.weighting.samples[live] / weighting.samples[live]) ** 2
        )
        price += self.data.price + self.window.snapshots * float(np.log(scales).sum())
        model = Model(self.sources, self.correlated, self.solution.coefficients, self.solution.coupling)
        return fitted(data._replace(price=price), model, self.belief, self.free)


def fitted(data: Weighted, model: Model, belief: Belief, free: bool, aperture: Aperture | None = None) -> Hypothesis:
    setup = data.observation.setup
    solution = _solve_kernel()(data.window, aperture or setup.aperture, belief.freedom if free else HELD_STILL, model)
    summary = Summary._make(solution.summary.item())
    missing = setup.options.sources - sum(model.sources["wanted"].tolist()) if setup.options.sources else 0
    cost = summary.cost + belief.price + data.price + _price(setup, solution.sources, model.correlated)
    return Hypothesis(data, belief, free, model.correlated, solution, summary, (missing, cost))


@functools.cache
def _solve_kernel() -> Callable[..., Solution]:
    """Return `solve` without its checks of types. The arrays that it is given must be contiguous, as new ones are."""
    setup = setup_for(2, Options())
    window = prepare(np.eye(2, dtype=np.complex64), setup.equal_weighting, 1.0)
    model = Model(NO_SOURCES, False, setup.first_belief.coefficients, setup.first_belief.coupling)
    return for_types_of(solve, window, setup.aperture, HELD_STILL, model)


def correlation_price(columns: int) -> float:
    """Chance alone gains about a nat from each pair of columns."""
    return tuning.CORRELATION_NATS + columns * (columns - 1) - 2


def _price(setup: Setup, sources: Table, correlated: bool) -> float:
    """Return the prior odds against a model's parts, in nats."""
    price = len(sources) * (setup.needed_support - tuning.TAIL_NATS)
    price -= tuning.HYSTERESIS * sum(sources["established"].tolist())
    parts = sum(sources["near"].tolist()) + sum(sources["angles"].tolist()) - len(sources) * setup.plain_angles
    order_price = tuning.BAND_ORDER_PRICE if setup.options.fractional_bandwidth else tuning.PART_PRICE
    price += tuning.PART_PRICE * parts + order_price * (sum(sources["orders"].tolist()) - len(sources))
    return price + (correlation_price(len(sources) * setup.geometry.polarisation_count) if correlated else 0.0)


@kernel
def _responses(aperture: Aperture, sources: Table, coupling: Complex64) -> Complex:
    return multiply(coupling, columns_of(aperture, sources, False).waves)
