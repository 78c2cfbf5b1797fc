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
from doastream.dsp.geometry import Geometry, Shape
from doastream.dsp.methods import run_method
from doastream.dsp.options import Options
from doastream.dsp.results import Estimate
from doastream.dsp.simulation import Simulator, Source
from doastream.dsp.simulation.emitter import port_amplitudes

SPECTRUM_FLOOR_DB = -60.0
UNBOUNDED_DEG = 90.0  # Stands for infinity, which JSON cannot hold.


class Outcome(BaseModel):
    trial: int
    true_deg: list[float]
    bound_deg: list[float]
    found_deg: list[float] = []
    found_elevations_deg: list[float] = []  # Only from an array that is judged in two angles.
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
    seed, slants_deg = int(rng.integers(2**63)), rng.uniform(-90, 90, len(angles_deg))
    sources = [
        Source(angle_deg, conditions.snr_db, elevation_deg=elevation_deg, polarisation_deg=slant_deg)
        for angle_deg, elevation_deg, slant_deg in zip(
            angles_deg, conditions.source_elevations_deg, slants_deg, strict=True
        )
    ]
    simulator = Simulator(conditions.scene(sources, seed))
    snapshots, geometry = simulator.read(conditions.snapshots), simulator.scene.geometry
    bound_deg = _bound_deg(simulator, conditions.snapshots)
    outcome = Outcome(trial=trial, true_deg=angles_deg.tolist(), bound_deg=bound_deg.tolist())
    options = Options(
        sources=len(angles_deg) if case.method.count_known else None, taps=case.method.taps, geometry=geometry
    )
    options = options.of_uniform_line() or options
    try:
        answer = (_real_time if case.method.name == REAL_TIME else _other)(case, snapshots, options)
    except Exception as error:  # A method that breaks is a result of the study, and is counted.
        outcome.error = f"{type(error).__name__}: {error}"
        return outcome
    outcome.found_deg = answer.estimate.angles_deg.tolist()
    if in_two_angles(geometry):
        outcome.found_elevations_deg = np.nan_to_num(answer.estimate.elevations_deg).tolist()
    outcome.converged = Flag.NOT_CONVERGED not in answer.estimate.flags
    outcome.cpu_s, outcome.iterations = answer.cpu_s, answer.iterations
    if case.keeps_spectrum and len(answer.spectrum):
        share = np.maximum(answer.spectrum / answer.spectrum.max(), 10 ** (SPECTRUM_FLOOR_DB / 10))
        outcome.spectrum_deg = answer.spectrum_deg.round(3).tolist()
        outcome.spectrum_db = (10 * np.log10(share)).round(1).tolist()
    return outcome


def in_two_angles(geometry: Geometry) -> bool:
    """Return whether an error is the angle between two directions. A level array barely measures low elevations."""
    return geometry.shape != Shape.LINE and not geometry.is_level


def _bound_deg(simulator: Simulator, snapshots: int) -> Real:
    scene = simulator.scene
    elevations_deg = np.array([source.elevation_deg for source in scene.sources])
    bounds_deg = cramer_rao_bound_deg(
        scene.geometry,
        [source.angle_deg for source in scene.sources],
        [source.snr_db for source in scene.sources],
        snapshots,
        elevations_deg=None if scene.geometry.shape == Shape.LINE else elevations_deg,
        port_amplitudes=[port_amplitudes(source.polarisation_deg) for source in scene.sources],
        coupling=simulator.coupling_matrix() if scene.coupling_model == "dipoles" else simulator.truth(0).coupling,
    )
    if in_two_angles(scene.geometry):
        bounds_deg = np.hypot(bounds_deg[0] * np.cos(np.radians(elevations_deg)), bounds_deg[1])
    return np.asarray(np.fmin(np.atleast_2d(bounds_deg)[0], UNBOUNDED_DEG))


class Answer(NamedTuple):
    estimate: Estimate
    cpu_s: float  # From the snapshots to the estimate.
    iterations: int | None = None
    spectrum_deg: Real = np.empty(0)
    spectrum: Real = np.empty(0)


def _real_time(case: Case, snapshots: Complex64, options: Options) -> Answer:
    from doastream.dsp import Tracker  # Late, so that a study of the other methods compiles nothing.

    started_s = time.thread_time()
    tracker = Tracker.with_options(len(snapshots), options)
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
