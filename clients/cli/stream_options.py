"""What the commands can be told about the array. Each flag overrides the TOML file's setting."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from doastream.service.messages.block import Block
    from doastream.service.pipeline.settings import StreamSettings

NO_TABLE = "default"

Taps = Annotated[int | None, Option(metavar="N", help="Coupling taps, 1 for none; else found.")]


@dataclass(frozen=True)
class ArrayOptions:
    array: Annotated[
        str | None, Option(metavar="SHAPE", help="line, circle, panel:ROWSxCOLUMNS, or panel:4x8x2 if dual-polarised.")
    ] = None
    spacing: Annotated[
        str | None, Option(metavar="D", help="Between neighbours, in wavelengths; else 0.5. On a panel, ACROSS,UP too.")
    ] = None
    spacing_m: Annotated[str | None, Option(metavar="METRES", help="The same in metres.")] = None
    radius_m: Annotated[float | None, Option(metavar="METRES", help="Of a circle, in place of its spacing.")] = None
    positions_m: Annotated[
        Path | None, Option(metavar="FILE", help="Any array, as a CSV of x (forward), y (left) and z (up) in metres.")
    ] = None
    positions_wavelengths: Annotated[Path | None, Option(metavar="FILE", help="The same in wavelengths.")] = None
    heading_deg: Annotated[
        float | None, Option("--heading", metavar="DEG", help="The compass bearing of x, for compass bearings.")
    ] = None
    tilt_deg: Annotated[
        float | None, Option("--tilt", metavar="DEG", help="How far x is above the horizon; downtilt is negative.")
    ] = None
    calibrated: Annotated[
        bool | None, Option(help="Whether the radio aligns its channels' phases itself.", show_default=False)
    ] = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @property
    def is_sized(self) -> bool:
        return any((self.spacing, self.spacing_m, self.radius_m, self.positions_m, self.positions_wavelengths))

    def describing(self) -> "Callable[[Block], Block]":
        """Return what makes a block carry this description to the service."""
        if not self.given:
            return lambda block: block
        from doastream.clients.transport.describing import Describer
        from doastream.service.pipeline.settings import PipelineSettings

        settings = PipelineSettings.from_tables(self.given, {}).defaults
        if settings.array and settings.spacing_assumed:
            sizes = "--radius-m, " * (settings.array == "circle") + "--spacing-m or --spacing"
            raise ValueError(f"give the size of the {settings.array} too: {sizes}")
        return Describer(settings).block


@dataclass(frozen=True)
class StreamOptions(ArrayOptions):
    sources: Annotated[int | None, Option(metavar="K", help="How many to report; else found from the data.")] = None
    sector_deg: Annotated[
        tuple[float, float] | None, Option("--sector", metavar="LO HI", help="Where the sources are, in degrees.")
    ] = None
    elevation_sector_deg: Annotated[
        tuple[float, float] | None, Option("--elevation-sector", metavar="LO HI", help="The same for their elevations.")
    ] = None
    taps: Taps = None
    window: Annotated[int | None, Option(metavar="N", help="Snapshots in each estimate; else four hops.")] = None
    hop: Annotated[int | None, Option(metavar="N", help="Snapshots between estimates; else 10 ms, or 256.")] = None
    calibration: Annotated[Path | None, Option(metavar="FILE", help="What `doastream calibrate` wrote.")] = None


def assumption(settings: "StreamSettings") -> str:
    """Return the line to print if nobody has given the array's size."""
    if settings.array:
        return "Assuming a spacing of 0.5 wavelengths; --spacing or --spacing-m states it."
    return (
        "Assuming a spacing of 0.5 wavelengths along a line; --array, and --spacing or --spacing-m, describe another."
    )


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
