"""`doastream estimate`: bearings from recordings, without a service."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from doastream.clients.commands.option_groups import with_option_groups
from doastream.clients.commands.output_options import OutputOptions
from doastream.clients.commands.stream_options import StreamOptions
from doastream.clients.files.options import FileOptions, Files

RIVALS = "imbsbl-grid, bsbl, rosbl, sbac, mfocuss, omp, music, root-music, esprit, pcsbl"


@with_option_groups
def estimate(
    files: Files,
    describing: StreamOptions,
    writing: OutputOptions,
    reading: FileOptions,
    config: Annotated[Path | None, Option(metavar="FILE", help="The service's TOML file, for its settings.")] = None,
    stream: Annotated[str | None, Option(metavar="ID", help="Use the [streams.ID] table of that file.")] = None,
    method: Annotated[str, Option(metavar="NAME", help=f"Or one of {RIVALS}.")] = "imbsbl",
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Spread the recordings over this many local Dask workers.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Spread them over a Dask cluster.")] = None,
) -> None:
    """Estimate bearings from recordings, without a service."""
    from doastream.clients.batch import Batch, settings_from
    from doastream.clients.output.log import open_log
    from doastream.clients.output.progress import with_progress
    from doastream.clients.output.summary import Summary
    from doastream.clients.output.tables import plain_console
    from doastream.service.messages.estimate import EstimateMessage

    batch = Batch(tuple(files), reading, settings_from(config, stream, asdict(describing)), stream, method)
    runs = batch.open()
    results: Iterable[Iterable[EstimateMessage]]
    if workers or scheduler:
        results = batch.on_cluster(len(runs), scheduler, workers)
    else:
        hidden = writing.takes_stdout and sys.stdout.isatty()  # The bar would tear the lines.
        results = (run.estimates(with_progress(run.blocks(), run.recording.snapshots, hidden=hidden)) for run in runs)

    with open_log(writing) as log:
        for run, estimates in zip(runs, results, strict=True):
            print(run.recording.summary, file=sys.stderr)
            if run.pipeline_settings.defaults.spacing_assumed:
                print("Assuming a spacing of 0.5 wavelengths; --spacing or --spacing-m states it.", file=sys.stderr)
            summary = Summary()
            for message in estimates:
                log(message)
                summary.add(message)
            if not summary.streams:
                raise ValueError(f"no snapshot of {run.recording.name} reached a window; check the gate and sub-bands")
            if not writing.takes_stdout:
                plain_console().print(*summary.streams.values())
