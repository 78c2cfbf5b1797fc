"""`doastream evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def evaluate(
    studies: Annotated[
        list[str], Argument(help="TOML files, or figure1 to figure10 of the ImBSBL paper, or `paper` for all ten.")
    ],
    out: Annotated[Path, Option(help="The folder for figures, CSV files and finished trials.")] = Path("evaluation"),
    trials: Annotated[int | None, Option(min=1, help="Trials for every point, in place of the study's.")] = None,
    method: Annotated[list[str] | None, Option(help="Keep only this method. May be repeated.")] = None,
    redo: Annotated[list[str] | None, Option(help="Forget this method's finished trials. May be repeated.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Local processes. By default, one for each core.")] = None,
    scheduler: Annotated[str | None, Option(help="A Dask scheduler's address, to use its cluster.")] = None,
) -> None:
    """Run Monte-Carlo studies and draw them. Run it again to resume."""
    from doastream.clients.evaluate.journal import Journal
    from doastream.clients.evaluate.plan import read_plans
    from doastream.clients.evaluate.runner import report, run_missing
    from doastream.clients.evaluate.study import check_name

    for name in (method or []) + (redo or []):
        check_name(name)
    plans = read_plans(studies, methods=method or (), trials=trials)
    journal = Journal(out / "trials", forget=redo or [])
    run_missing(plans, journal, scheduler, workers)
    if errors := [error for plan in plans for error in report(plan, journal, out)]:
        raise ValueError(f"{len(errors)} trials failed, and are counted in the results. The first was {errors[0]}")
