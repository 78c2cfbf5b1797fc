"""`doastream estimate`: bearings from recordings, without a service."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from doastream.clients.cli.options import OutputOptions, with_option_groups
from doastream.clients.cli.stream_options import StreamOptions, assumption, settings_from
from doastream.clients.files.options import FileOptions, Files

if TYPE_CHECKING:
    from doastream.service.pipeline.settings import StreamSettings

RIVALS = "imbsbl-grid, bsbl, rosbl, sbac, mfocuss, omp, music, root-music, esprit, pcsbl, beam-scan"


@with_option_groups
def estimate(
    files: Files,
    describing: StreamOptions,
    writing: OutputOptions,
    reading: FileOptions,
    config: Annotated[Path | None, Option(metavar="FILE", help="The service's TOML file, for its settings.")] = None,
    stream: Annotated[str | None, Option(metavar="ID", help="Use the [streams.ID] table of that file.")] = None,
    method: Annotated[str, Option(metavar="NAME", help=f"Or one of {RIVALS}.")] = "imbsbl",
    plot_file: Annotated[
        Path | None, Option("--plot", metavar="FILE", help="Draw spectrum, tracks and coupling: .png, .svg or .pdf.")
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Spread the recordings over this many local Dask workers.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Spread them over a Dask cluster.")] = None,
) -> None:
    """Estimate bearings from recordings, without a service."""
    from doastream.clients.cli.display.log import open_log
    from doastream.clients.cli.display.summary import Summary
    from doastream.clients.cli.display.tables import plain_console, with_progress
    from doastream.clients.offline import Batch

    plot = None
    if plot_file:
        from doastream.clients.cli.display.plot import Plot

        plot = Plot(plot_file)
    batch = Batch(tuple(files), reading, settings_from(config, stream, asdict(describing)), stream, method)
    runs = batch.open()
    from_cluster = batch.on_cluster(len(runs), scheduler, workers) if workers or scheduler else [None] * len(runs)
    hide_bar = writing.takes_stdout and sys.stdout.isatty()  # It would tear the lines.

    with open_log(writing.output, writing.form) as log:
        for run, done in zip(runs, from_cluster, strict=True):
            print(run.recording.summary, file=sys.stderr)
            stated = run.recording.array
            if run.settings.spacing_assumed and not stated.is_placed:
                print(assumption(run.settings), file=sys.stderr)
            if run.settings.array not in (None, "line") and not run.settings.spacing_assumed:
                print(_description(run.settings), file=sys.stderr)
            if (
                stated.is_placed
                and not stated.spacing_m
                and (run.settings.spacing or run.settings.spacing_m)
                and not run.settings.array
            ):
                print(
                    "Its positions count, and not the spacing; --array or --ignore-geometry overrules them.",
                    file=sys.stderr,
                )
            if (describing.window or describing.hop) and (rate_hz := run.recording.sample_rate_hz):
                window = run.settings.hop_snapshots(rate_hz) * run.settings.window_hops
                print(
                    f"A window is {window:,} snapshot{'s' * (window > 1)}, or {window / rate_hz:g} s.", file=sys.stderr
                )
            summary, follower = Summary(), run.new_follower()
            blocks = with_progress(run.blocks(), run.recording.snapshots, hidden=hide_bar)
            for message in run.estimates(blocks, follower) if done is None else done:
                log(message)
                summary.add(message)
                if plot:
                    plot.add(message, follower)
            if not summary.streams:
                raise ValueError(f"no snapshot of {run.recording.name} reached a window; check the gate and sub-bands")
            if not writing.takes_stdout:
                plain_console().print(*summary.streams.values())
    if plot:
        plot.save()


def _description(settings: "StreamSettings") -> str:
    """Repeat a short form and its size in words, since an estimate holds only the least spacing."""
    size, unit = settings.spacing_m or settings.spacing, "m" if settings.spacing_m else "wavelengths"
    if isinstance(size, tuple):
        return f"The array is {settings.array}, spaced {size[0]:g} {unit} across and {size[1]:g} up."
    words = f"spaced {size:g} {unit}" if size else f"of radius {settings.radius_m:g} m"
    return f"The array is {settings.array}, {words}."
