"""The ways in which a search changes a model. Each leaves the model that it was given alone."""

import numpy as np

from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.responses import wrapped
from doastream.dsp.imbsbl.state import SOURCE, Model, Records, Setup, Window


@routine
def with_source(model: Model, phase_step: float, asked_for: bool) -> Model:
    sources = np.zeros(len(model.sources) + 1, SOURCE)
    for k in range(len(model.sources)):
        sources[k] = model.sources[k]
    sources[-1].phase_step, sources[-1].asked_for = phase_step, asked_for
    return Model(sources, model.coupling, False)


@routine
def without_source(model: Model, unwanted: int) -> Model:
    sources = np.zeros(len(model.sources) - 1, SOURCE)
    for k in range(len(sources)):
        sources[k] = model.sources[k + (k >= unwanted)]
    return Model(sources, model.coupling, False)


@routine
def with_taps(model: Model, taps: int) -> Model:
    """Return the model with its coupling cut to `taps`, or padded with zeros."""
    coupling = np.zeros(taps, np.complex128)
    for lag in range(min(taps, len(model.coupling))):
        coupling[lag] = model.coupling[lag]
    return Model(model.sources, coupling, model.correlated)


@routine
def uncoupled(sources: Records, taps: int) -> Model:
    """Return a model whose taps are free, but start at zero."""
    coupling = np.zeros(taps, np.complex128)
    coupling[0] = 1
    return Model(sources, coupling, False)


@routine
def crowded_source(model: Model, elements: int) -> int:
    """Return the latest source within half a beam of an earlier one, or -1. It may stand for the other's motion."""
    for later in range(len(model.sources) - 1, 0, -1):
        for earlier in range(later):
            if abs(wrapped(model.sources[later].phase_step - model.sources[earlier].phase_step)) < np.pi / elements:
                return later
    return -1


@routine
def worth_keeping(model: Model, setup: Setup, window: Window) -> Model:
    """Return the part of the last window's model that a search should start from. The rest must be found again."""
    kept = 0 if setup.sources or len(model.sources) > 2 * window.live // 3 else len(model.sources)
    model = Model(model.sources[:kept], model.coupling, False)
    crowded = crowded_source(model, len(window.weights))
    while crowded >= 0:
        model = without_source(model, crowded)
        crowded = crowded_source(model, len(window.weights))
    return model
