"""One simulated window, given to one method."""

import time
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from doastream.clients.evaluate.study import REAL_TIME, Case
from doastream.dsp.array import Complex64, Real
from doastream.dsp.bound import cramer_rao_bound_deg
from doastream.dsp.flags import Flag
from doastream.dsp.methods import run_method
from doastream.dsp.options import Options
from doastream.dsp.results import Estimate
from doastream.dsp.simulation import Coupling, Scene, Simulator, Source

SPECTRUM_FLOOR_DB = -60.0


class Outcome(BaseModel):
    trial: int
    true_deg: list[float]
    bound_deg: list[float]
    found_deg: list[float] = []
    cpu_s: float = 0.0
    iterations: int | None = None
    converged: bool = True
    spectrum_deg: list[float] = []
    spectrum_db: list[float] = []  # Below its own peak.
    error: str | None = None  # Set if the method raised.


class Batch(NamedTuple):
    case: Case
    trials: list[int]


class Finished(BaseModel):
    case: Case
    outcomes: list[Outcome]


def run_batch(batch: Batch) -> Finished:
    # One thread, so that neither the rounding nor the CPU time depends on the worker's cores.
    with threadpool_limits(1):
        return Finished(case=batch.case, outcomes=[run_trial(batch.case, trial) for trial in batch.trials])


def run_trial(case: Case, trial: int) -> Outcome:
    """The samples depend only on the conditions, the seed and the trial's number, so all methods see the same ones."""
    conditions = case.conditions
    rng = np.random.default_rng([case.seed, trial])
    angles_deg = np.array(conditions.source_angles_deg) + conditions.jitter_deg * rng.uniform(-1, 1)
    simulator = Simulator(
        Scene(
            sources=tuple(Source(angle_deg, conditions.snr_db) for angle_deg in angles_deg),
            elements=conditions.elements,
            spacing=conditions.spacing,
            coupling=Coupling(level_db=conditions.coupling_db) if conditions.coupled else Coupling(taps=(1,)),
            seed=int(rng.integers(2**63)),
        )
    )
    snapshots = simulator.read(conditions.snapshots)
    bound_deg = cramer_rao_bound_deg(
        conditions.elements,
        angles_deg,
        conditions.snr_db,
        conditions.snapshots,
        spacing=conditions.spacing,
        coupling=simulator.truth(0).coupling,
    )
    outcome = Outcome(trial=trial, true_deg=angles_deg.tolist(), bound_deg=np.nan_to_num(bound_deg, nan=90).tolist())
    options = Options(conditions.spacing, len(angles_deg) if case.method.count_known else None, taps=case.method.taps)
    try:
        answer = (_real_time if case.method.name == REAL_TIME else _other)(case, snapshots, options)
    except Exception as error:  # A method that breaks is a result of the study, and is counted.
        outcome.error = f"{type(error).__name__}: {error}"
        return outcome
    outcome.found_deg = answer.estimate.angles_deg.tolist()
    outcome.converged = Flag.NOT_CONVERGED not in answer.estimate.flags
    outcome.cpu_s, outcome.iterations = answer.cpu_s, answer.iterations
    if case.keeps_spectrum and len(answer.spectrum):
        share = np.maximum(answer.spectrum / answer.spectrum.max(), 10 ** (SPECTRUM_FLOOR_DB / 10))
        outcome.spectrum_deg = answer.spectrum_deg.round(3).tolist()
        outcome.spectrum_db = (10 * np.log10(share)).round(1).tolist()
    return outcome


class Answer(NamedTuple):
    estimate: Estimate
    cpu_s: float  # From the snapshots to the estimate.
    iterations: int | None = None
    spectrum_deg: Real = np.empty(0)
    spectrum: Real = np.empty(0)


def _real_time(case: Case, snapshots: Complex64, options: Options) -> Answer:
    from doastream.dsp import Tracker  # Late, so that a study of the other methods compiles nothing.

    started_s = time.thread_time()
    tracker = Tracker(len(snapshots), options.spacing, sources=options.sources, taps=options.taps)
    answer = Answer(tracker.update(snapshots), time.thread_time() - started_s)
    if not case.keeps_spectrum:
        return answer
    spectrum = tracker.spectrum()
    return answer._replace(spectrum_deg=spectrum.angles_deg, spectrum=10 ** (spectrum.power_db / 10))


def _other(case: Case, snapshots: Complex64, options: Options) -> Answer:
    started_s = time.thread_time()
    precise, count = snapshots.astype(np.complex128), snapshots.shape[1]
    run = run_method(
        case.method.name, precise @ precise.conj().T / count, count, options, case.conditions.grid_step_deg
    )
    return Answer(run.estimate, time.thread_time() - started_s, run.fit.iterations, run.fit.grid_deg, run.fit.spectrum)
