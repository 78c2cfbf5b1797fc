"""`doastream calibrate`: each channel's gain and phase, from recordings or from a running service."""

import math
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from doastream.clients.cli.options import Http, Keys, with_option_groups
from doastream.clients.cli.stream_options import ArrayOptions, Taps, assumption, settings_from
from doastream.clients.files.options import FileOptions
from doastream.service.addresses import HTTP

DEFAULT_FILE = Path("calibration.json")
MAX_REFERENCES = 64


@with_option_groups
def calibrate(
    context: Context,
    array: ArrayOptions,
    reading: FileOptions,
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="A recording of each reference; else the live stream.")
    ] = None,
    injected: Annotated[bool, Option("--injected", help="One signal is fed to every channel alike.")] = False,
    angles_deg: Annotated[
        list[float] | None,
        Option("--angle", min=-360, max=360, metavar="DEG", help="A source's angle; repeat for each."),
    ] = None,
    elevations_deg: Annotated[
        list[float] | None, Option("--elevation", min=-90, max=90, metavar="DEG", help="Once or for each; else 0.")
    ] = None,
    ranges_m: Annotated[
        list[float] | None, Option("--range", min=0, metavar="METRES", help="Their range, once or for each; else far.")
    ] = None,
    update: Annotated[bool, Option("--update", help="Refresh only the phases, from one reference.")] = False,
    check: Annotated[bool, Option("--check", help="Only tell whether one source is seen at its --angle.")] = False,
    file: Annotated[
        Path | None,
        Option("--calibration", "--output", "-o", metavar="FILE", help=f"To write, update or check; {DEFAULT_FILE}."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace that file if it exists.")] = False,
    subband: Annotated[str | None, Option(metavar="NAME", help="Listen to this sub-band of the settings.")] = None,
    taps: Taps = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="For recordings: the service's TOML file.")] = None,
    stream: Annotated[str | None, Option(metavar="ID", help="The live stream, or a table of that file.")] = None,
    seconds: Annotated[float, Option(min=0, metavar="S", help="Live: how long to listen to each reference.")] = 1.0,
    http: Http = HTTP,
    keys: Keys = None,
) -> None:
    """Measure each channel's gain and phase, or check the array against a known source."""
    places = _places(angles_deg or [], elevations_deg or [0.0], ranges_m or [math.inf])
    _check_request(injected + len(places), injected, update, check)
    typed = list(context.params)  # In the order of the command line.
    if files and injected and places and typed.index("angles_deg") < typed.index("injected"):
        raise ValueError(
            "it is unclear which recording is the injected signal; give it first, and --injected first too"
        )
    path = file or DEFAULT_FILE
    if not (update or check or force) and path.exists():
        raise ValueError(f"{path} exists; give --update to refresh its phases, --force to replace it, or another -o")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {path.parent} for the calibration")

    from doastream.clients.calibration import checking, making, sources
    from doastream.clients.calibration.places import Place
    from doastream.service.pipeline.settings.calibration import Calibration

    references = [sources.INJECTED] * injected + [f"the source at {Place(*place)}" for place in places]
    # A live stream, or a service's file, is checked with the calibration that it has.
    checks_file = check and (file or (files and not config and path.exists()))
    old = Calibration.load(path) if update or checks_file else None
    if checks_file:
        print(f"Checking with {path}.", file=sys.stderr)
    flags = {**array.given, "taps": taps, "calibration": old}
    flags = {name: value for name, value in flags.items() if value is not None}
    if files:
        live, settings = None, settings_from(config, stream, flags)
        heard = list(sources.from_recordings(files, reading, references, settings, subband))
    elif config:
        raise ValueError("--config is for recordings; a live stream is calibrated with the settings that it has")
    else:
        live = sources.LiveStream(http, stream, keys)
        heard = list(live.hear(references, live.settings_with(flags), subband, seconds))
    for note in (note for each in heard for note in each.notes):
        print(note, file=sys.stderr)
    if places and heard[-1].uncalibrated.settings.spacing_assumed:
        print(assumption(heard[-1].settings), file=sys.stderr)
    if check:
        print(checking.check(heard[0], Place(*places[0])))
        return

    name = f"{path.stem[:100]} {datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    placed = [(each, Place(*place)) for each, place in zip(heard[injected:], places, strict=True)]
    if old:
        calibration, notes = making.update(name, old, heard[0], placed[0][1] if placed else None)
    else:
        calibration, notes = making.make(name, heard[0] if injected else None, placed)
    calibration.save(path)
    print(f"Wrote {path}: {calibration.summary}", *notes, sep="\n")
    if live:
        live.load(calibration, heard[0].settings)
        print(f"Stream {live.stream} now uses it.")
    else:
        print(f'To use it, give `estimate` --calibration, or put calibration = "{path.as_posix()}" in the TOML file.')


def _places(
    angles_deg: list[float], elevations_deg: list[float], ranges_m: list[float]
) -> list[tuple[float, float, float]]:
    if any(map(math.isnan, angles_deg + elevations_deg + ranges_m)):
        raise ValueError("--angle, --elevation and --range take numbers")
    count = len(angles_deg)
    for flag, values in ("elevation", elevations_deg), ("range", ranges_m):
        if len(values) not in (1, count):
            raise ValueError(f"give --{flag} once, or once for each of the {count} angles")
    azimuths_deg = [math.remainder(angle_deg, 360) for angle_deg in angles_deg]
    return list(zip(azimuths_deg, elevations_deg * count, ranges_m * count, strict=False))


def _check_request(references: int, injected: bool, update: bool, check: bool) -> None:
    if not references:
        raise ValueError("say what the array hears: --injected for a common signal, or --angle for each known source")
    if references > MAX_REFERENCES:
        raise ValueError(f"a calibration takes at most {MAX_REFERENCES} references, got {references}")
    if check and (update or injected or references > 1):
        raise ValueError("--check takes one --angle, and neither --update nor --injected")
    if update and references > 1:
        raise ValueError("--update takes one reference: --injected, or one --angle")
