"""What `estimate` can be told about the array and the windows. Each flag overrides the TOML file's setting."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option


@dataclass(frozen=True)
class StreamOptions:
    spacing: Annotated[float | None, Option(metavar="D", help="Between elements, in wavelengths; else 0.5.")] = None
    spacing_m: Annotated[float | None, Option(metavar="METRES", help="Between elements, in metres.")] = None
    sources: Annotated[int | None, Option(metavar="K", help="How many to report; else found from the data.")] = None
    sector_deg: Annotated[
        tuple[float, float] | None, Option("--sector", metavar="LO HI", help="Where the sources are, in degrees.")
    ] = None
    taps: Annotated[int | None, Option(metavar="N", help="Coupling taps, 1 for none; else found.")] = None
    window: Annotated[int | None, Option(metavar="N", help="Snapshots in each estimate; else four hops.")] = None
    hop: Annotated[int | None, Option(metavar="N", help="Snapshots between estimates; else 10 ms, or 256.")] = None
    calibration: Annotated[Path | None, Option(metavar="FILE", help="What `doastream calibrate` wrote.")] = None
