"""The trials of one point as a row of numbers, and the rows as CSV."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from doastream.clients.evaluate.study import Conditions, Panel, Point
from doastream.clients.evaluate.trial import Outcome, in_two_angles
from doastream.dsp.array import Real
from doastream.dsp.geometry import Geometry, direction_of


@dataclass(frozen=True)
class Summary:
    """None means that no trial gave anything to measure."""

    trials: int
    rmse_deg: float | None  # Over every bearing that pairs with a source, however far off it is.
    median_error_deg: float | None
    bound_deg: float  # The RMS over the same trials, with the coupling unknown.
    missed_sources: int  # With no bearing nearby, including those of failed trials.
    wrong_counts: int
    failed_trials: int
    not_converged: int
    median_cpu_s: float | None
    median_iterations: float | None
    median_sidelobe_db: float | None  # The spectrum's highest level away from every source.


class Row(NamedTuple):
    point: Point
    outcomes: list[Outcome]
    summary: Summary


Results = list[tuple[Panel, list[Row]]]


def summarise(conditions: Conditions, outcomes: Sequence[Outcome]) -> Summary:
    errors_deg: list[float] = []
    sidelobes_db, hits, geometry = [], 0, conditions.geometry
    elevations_deg = conditions.source_elevations_deg if in_two_angles(geometry) else 0.0
    for outcome in outcomes:
        true = direction_of(outcome.true_deg, elevations_deg)
        gate_deg = _gate_deg(geometry, true)
        distance_deg = _apart_deg(true, direction_of(outcome.found_deg, outcome.found_elevations_deg or 0.0))
        paired_deg = distance_deg[linear_sum_assignment(distance_deg**2)]
        errors_deg += list(paired_deg)
        hits += int(np.sum((distance_deg <= gate_deg).any(axis=1)))
        away = (_apart_deg(direction_of(outcome.true_deg), direction_of(outcome.spectrum_deg)) > gate_deg).all(axis=0)
        if away.any():
            sidelobes_db.append(np.array(outcome.spectrum_db)[away].max())
    answered = [outcome for outcome in outcomes if not outcome.error]
    return Summary(
        trials=len(outcomes),
        rmse_deg=float(np.sqrt(np.mean(np.square(errors_deg)))) if errors_deg else None,
        median_error_deg=_median(errors_deg),
        bound_deg=float(np.sqrt(np.mean(np.square([outcome.bound_deg for outcome in outcomes])))),
        missed_sources=sum(len(outcome.true_deg) for outcome in outcomes) - hits,
        wrong_counts=sum(len(outcome.found_deg) != len(outcome.true_deg) for outcome in answered),
        failed_trials=len(outcomes) - len(answered),
        not_converged=sum(not outcome.converged for outcome in answered),
        median_cpu_s=_median([outcome.cpu_s for outcome in answered]),
        median_iterations=_median([outcome.iterations for outcome in answered if outcome.iterations]),
        median_sidelobe_db=_median(sidelobes_db),
    )


def _apart_deg(rows: Real, columns: Real) -> Real:
    """Return the angle between each of one set of unit vectors and each of another."""
    chords = np.linalg.norm(rows[:, None] - columns, axis=2)
    return np.asarray(np.degrees(2 * np.arcsin(np.minimum(chords / 2, 1))))


def _gate_deg(geometry: Geometry, true: Real) -> float:
    """Return how near a bearing must be to count: half a broadside beamwidth, or half the least separation."""
    separations_deg = _apart_deg(true, true)[np.triu_indices(len(true), 1)]
    return float(separations_deg.min(initial=np.degrees(geometry.beamwidth)) / 2)


def _median(values: Sequence[float]) -> float | None:
    return float(np.median(values)) if values else None


def write_summaries(path: Path, results: Results) -> None:
    _write_csv(
        path,
        (
            {"panel": panel.title or str(number), "method": point.case.method.label, "curve": point.curve}
            | {"swept": next(iter(panel.sweep), ""), "value": point.x}
            | asdict(summary)
            for number, (panel, rows) in enumerate(results, 1)
            for point, _, summary in rows
        ),
    )


def write_spectra(path: Path, results: Results) -> None:
    _write_csv(
        path,
        (
            {"panel": panel.title or str(number), "method": point.case.method.label, "trial": outcome.trial}
            | {"angle_deg": angle_deg, "level_db": level_db}
            for number, (panel, rows) in enumerate(results, 1)
            for point, outcomes, _ in rows
            for outcome in outcomes
            for angle_deg, level_db in zip(outcome.spectrum_deg, outcome.spectrum_db, strict=True)
        ),
    )


def _write_csv(path: Path, records: Iterable[dict[str, object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        for index, record in enumerate(records):
            if index == 0:
                writer.writerow(record)
            writer.writerow(map(_cell, record.values()))


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return f"{value:.5g}" if isinstance(value, float) else value
