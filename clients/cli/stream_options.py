"""What the commands can be told about the array. Each flag overrides the TOML file's setting."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from doastream.service.pipeline.settings import StreamSettings

NO_TABLE = "default"
SPACING_ASSUMED = "Assuming a spacing of 0.5 wavelengths; --spacing or --spacing-m states it."

Spacing = Annotated[float | None, Option(metavar="D", help="Between elements, in wavelengths; else 0.5.")]
SpacingM = Annotated[float | None, Option(metavar="METRES", help="Between elements, in metres.")]
Taps = Annotated[int | None, Option(metavar="N", help="Coupling taps, 1 for none; else found.")]


@dataclass(frozen=True)
class StreamOptions:
    spacing: Spacing = None
    spacing_m: SpacingM = None
    sources: Annotated[int | None, Option(metavar="K", help="How many to report; else found from the data.")] = None
    sector_deg: Annotated[
        tuple[float, float] | None, Option("--sector", metavar="LO HI", help="Where the sources are, in degrees.")
    ] = None
    taps: Taps = None
    window: Annotated[int | None, Option(metavar="N", help="Snapshots in each estimate; else four hops.")] = None
    hop: Annotated[int | None, Option(metavar="N", help="Snapshots between estimates; else 10 ms, or 256.")] = None
    calibration: Annotated[Path | None, Option(metavar="FILE", help="What `doastream calibrate` wrote.")] = None


def settings_from(config: Path | None, stream: str | None, flags: Mapping[str, Any]) -> "StreamSettings":
    """Return what a service with this TOML file and these flags would use for the stream."""
    from doastream.service.settings import load_settings

    service = load_settings(config, **flags)
    if (tables := service.pipeline.streams) and stream not in tables and stream != NO_TABLE:
        # Passing over a table silently would give bearings without the user's calibration.
        raise ValueError(
            f"the settings describe the streams {', '.join(tables)}; choose one with --stream, "
            f"or the top-level settings alone with --stream {NO_TABLE}"
        )
    return service.for_stream(stream or NO_TABLE)
