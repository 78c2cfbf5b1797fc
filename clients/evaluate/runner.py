"""Runs the trials that the journal lacks, then reports each study."""

from pathlib import Path

from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from doastream.clients.cli.display.tables import plain_console
from doastream.clients.evaluate.cluster import spread
from doastream.clients.evaluate.drawing import draw
from doastream.clients.evaluate.journal import Journal
from doastream.clients.evaluate.plan import Plan
from doastream.clients.evaluate.study import Point
from doastream.clients.evaluate.summary import Results, Row, summarise, write_spectra, write_summaries
from doastream.clients.evaluate.trial import Batch, run_batch

# A batch is the most that an interruption loses. Short studies are cut finer, as their trials tend to be the slow ones.
BATCHES_PER_CASE = 10
MAX_TOTAL_TRIALS = 2_000_000


def run_missing(plans: list[Plan], journal: Journal, scheduler: str | None, workers: int | None) -> None:
    points = [point for plan in plans for _, points in plan.panels for point in points]
    # Cases that several panels share run once, for the largest count.
    longest = {point.case.key: point for point in sorted(points, key=lambda point: point.trials)}.values()
    total = sum(point.trials for point in longest)
    if total > MAX_TOTAL_TRIALS:
        raise ValueError(f"one run holds at most {MAX_TOTAL_TRIALS} trials, not {total}; lower --trials")
    batches = [batch for point in longest for batch in _batches(point, journal)]
    with Progress(console=plain_console(stderr=True)) as progress:
        done = total - sum(len(batch.trials) for batch in batches)
        task = progress.add_task(f"{total} trials, {done} done before", total=total, completed=done)
        for finished in spread(run_batch, batches, scheduler=scheduler, workers=workers, in_order=False):
            journal.add(finished)
            progress.advance(task, len(finished.outcomes))


def _batches(point: Point, journal: Journal) -> list[Batch]:
    missing, size = journal.missing(point.case, point.trials), max(point.trials // BATCHES_PER_CASE, 1)
    return [Batch(point.case, missing[start : start + size]) for start in range(0, len(missing), size)]


def report(plan: Plan, journal: Journal, folder: Path) -> list[str]:
    """Write the study's files and print its table. Return the error of each trial that failed."""
    results: Results = [(panel, [_row(point, journal) for point in points]) for panel, points in plan.panels]
    write_summaries(folder / f"{plan.name}.csv", results)
    if any(panel.plot == "spectrum" for panel, _ in results):
        write_spectra(folder / f"{plan.name}-spectra.csv", results)
    picture = folder / f"{plan.name}.png"
    draw(picture, plan.title, results)
    plain_console().print(_table(results), Text(f"Wrote {picture} and its CSV.\n"), sep="\n")
    return [
        f"{point.case.method.label}, trial {outcome.trial}: {outcome.error}"
        for _, rows in results
        for point, outcomes, _ in rows
        for outcome in outcomes
        if outcome.error
    ]


def _row(point: Point, journal: Journal) -> Row:
    outcomes = journal.outcomes(point.case, point.trials)
    return Row(point, outcomes, summarise(point.case.conditions, outcomes))


def _table(results: Results) -> Table:
    headers = ["method", "at", "trials", "RMSE°", "bound°", "missed", "wrong\ncount", "failed"]
    table = Table(*headers, box=None, pad_edge=False)
    for panel, rows in results:
        if panel.title:
            table.add_row(Text(panel.title, "bold"))
        for point, _, summary in rows:
            swept = "".join(f"{name} = {point.x:g}" for name in panel.sweep)
            table.add_row(
                point.case.method.label,
                ", ".join(filter(None, [point.curve, swept])),
                str(summary.trials),
                "none" if summary.rmse_deg is None else f"{summary.rmse_deg:.4f}",
                f"{summary.bound_deg:.4f}",
                *map(str, (summary.missed_sources, summary.wrong_counts, summary.failed_trials)),
            )
    return table
