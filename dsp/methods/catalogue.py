"""The methods by name, and the one way in to all of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex
from doastream.dsp.geometry import Geometry
from doastream.dsp.methods import block_sbl, eigenvalues, sbac, sparse, spread, subspace
from doastream.dsp.methods.appraisal import appraise
from doastream.dsp.methods.problem import Fit, Problem
from doastream.dsp.methods.scanning import scan
from doastream.dsp.options import Options, most_sources, most_taps
from doastream.dsp.results import Estimate

MAX_ELEMENTS = 256  # The grid methods cost M³ for each of up to 1000 iterations.
DEFAULT_TAPS = 5  # As in the paper's Eq. 41.
NOISE_FLOOR = 1e-5  # Of the mean power. It hides the rounding of a covariance made in single precision.


class Method(NamedTuple):
    fit: Callable[[Problem], Fit]
    learns_coupling: bool = False
    fit_any_array: Callable[[Problem, Geometry, Options, float | None], Fit] | None = None


def _music_on(problem: Problem, geometry: Geometry, options: Options, step_deg: float | None) -> Fit:
    fit = scan(geometry, options, subspace.signal_subspace(problem), problem.sources, step_deg)
    return replace(fit, spectrum=1 / np.maximum(1 - fit.spectrum, 1e-12))


def _beam_scan_on(problem: Problem, geometry: Geometry, options: Options, step_deg: float | None) -> Fit:
    return scan(geometry, options, problem.equivalent_snapshots(), problem.sources, step_deg)


METHODS: Mapping[str, Method] = {
    "imbsbl-grid": Method(block_sbl.imbsbl_grid, learns_coupling=True),
    "bsbl": Method(block_sbl.bsbl, learns_coupling=True),
    "sbac": Method(sbac.sbac, learns_coupling=True),
    "rosbl": Method(block_sbl.rosbl),
    "mfocuss": Method(sparse.mfocuss),
    "omp": Method(sparse.omp),
    "music": Method(subspace.music, fit_any_array=_music_on),
    "root-music": Method(subspace.root_music),
    "esprit": Method(subspace.esprit),
    "pcsbl": Method(spread.pcsbl),
    "beam-scan": Method(subspace.beam_scan, fit_any_array=_beam_scan_on),
}


@dataclass(frozen=True, eq=False)
class Run:
    estimate: Estimate
    fit: Fit  # The method's own spectrum, and its count of iterations.


def check_method(method: str, geometry: Geometry | None = None) -> None:
    """Raise ValueError unless the method exists, and works on this array."""
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose one of imbsbl, {', '.join(METHODS)}")
    if not METHODS[method].fit_any_array and not Options(geometry=geometry).of_uniform_line():
        others = ", ".join(name for name, other in METHODS.items() if other.fit_any_array)
        raise ValueError(
            f"the method {method} needs a uniform line with element 0 on the right, got {geometry}; "
            f"on this array choose one of imbsbl, {others}"
        )


def estimate_with(method: str, covariance: Complex, count: int, options: Options) -> Estimate:
    """Return the sources in `covariance`, the full Hermitian mean of x xᴴ over `count` snapshots."""
    return run_method(method, covariance, count, options).estimate


def run_method(
    method: str, covariance: Complex, count: int, options: Options, grid_step_deg: float | None = None
) -> Run:
    """Do as `estimate_with`, with a choice of grid, and keep what the method saw.

    The default grid has the paper's step of 1°, made finer where the beam is narrower than on its 64 elements.
    """
    check_method(method, options.geometry)
    _check_covariance(method, covariance, count)
    ports = options.check_against(len(covariance)).polarisation_count
    options = options.of_uniform_line() or options
    if options.geometry and options.taps not in (None, 1):
        raise ValueError(f"{method} takes taps only on a uniform line with element 0 on the right")
    taps = options.taps or min(DEFAULT_TAPS, most_taps(len(covariance)))
    if options.taps and not METHODS[method].learns_coupling:
        # Away from the ends of the array, banded coupling only scales each response.
        inner = slice(options.taps - 1, len(covariance) - options.taps + 1)
        covariance = covariance[inner, inner]
    elements = len(covariance)
    if options.sources and options.sources > most_sources(elements):
        raise ValueError(
            f"with {taps} taps {method} uses the inner {elements} elements, which hold {most_sources(elements)} "
            f"sources, not {options.sources}; ask for fewer taps or sources"
        )

    scale = float(covariance.diagonal().real.mean(dtype=np.float64))
    covariance = covariance.astype(np.complex128) / (scale or 1) + NOISE_FLOOR * np.eye(elements)
    descending = np.linalg.eigvalsh(covariance).astype(np.float64)[::-1]
    signals = min(eigenvalues.count_signals(descending, count), most_sources(elements, ports))
    field_deg = _field_deg(options)
    # A source outside the sector must be fitted too, or it would pull on those inside.
    searches_wider = np.ptp(field_deg) > np.ptp(options.sector) + 1e-6
    if options.geometry:
        searches_wider = bool(options.sector_deg or options.elevation_sector_deg)
    sources = max(options.sources or signals, signals * searches_wider) if scale else 0
    problem = Problem(
        covariance=covariance,
        snapshots=count,
        noise_power=eigenvalues.noise_power(descending, count, max(signals, sources)),
        sources=int(sources),
        taps=taps,
        spacing=options.spacing,
        field_deg=field_deg,
        grid_step_deg=grid_step_deg or min(1, 64 / elements) * min(1, 0.5 / options.spacing),
    )
    if not sources:
        fit = Fit(np.empty(0))
    elif options.geometry and (fit_any_array := METHODS[method].fit_any_array):
        fit = fit_any_array(problem, options.geometry, options, grid_step_deg)
    else:
        fit = METHODS[method].fit(problem)
    return Run(appraise(problem, fit, options, scale, signals), fit)


def _field_deg(options: Options) -> tuple[float, float]:
    """Return the widest span round the sector in which no two angles share a response."""
    half_width = min(1, 0.5 / options.spacing)
    middle = np.clip(np.sin(np.radians(options.sector)).mean(), half_width - 1, 1 - half_width)
    low, high = np.degrees(np.arcsin(np.clip([middle - half_width, middle + half_width], -1, 1)))
    return float(low), float(high)


def _check_covariance(method: str, covariance: Complex, count: int) -> None:
    if covariance.ndim != 2 or covariance.shape[0] != covariance.shape[1]:
        raise ValueError(f"the covariance must have the shape (elements, elements), got {covariance.shape}")
    if len(covariance) > MAX_ELEMENTS:
        raise ValueError(f"{method} takes at most {MAX_ELEMENTS} elements, got {len(covariance)}; use imbsbl")
    if count < 1:
        raise ValueError(f"the covariance must come from at least one snapshot, got {count}")
    if not np.isfinite(covariance).all():
        raise ValueError("the snapshots hold NaN or infinity")
    if np.abs(covariance - covariance.conj().T).max(initial=0) > 1e-4 * np.abs(covariance).max(initial=0):
        raise ValueError("the covariance must be Hermitian, with both triangles filled")
