"""What a user can say about a file that does not describe itself. Every command that reads files takes these flags."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="SigMF, NumPy, MATLAB, WAV, GNU Radio meta, Kraken .iqf or bare samples; one file, or one per channel.",
    ),
]
Layout = Literal["interleaved", "channel-major"]
# A number that was probably meant in MHz is never taken for Hz.
LEAST_BARE_RATE_HZ = 1e3  # Rates in MS/s lie below this, and those of radios and sound cards above.
LEAST_BARE_FREQUENCY_HZ = 1e5  # Likewise for carriers in MHz, up to 100 GHz.

_TYPED = re.compile(r"([0-9._e+-]+) ?([kmg]?)(hz|s/s|sps)?")
_FACTORS = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}


class Axes(tuple[int, ...]):
    """A type of its own, because Typer would take a tuple's items from separate arguments."""


def _axes(text: str) -> Axes:
    try:
        return Axes(map(int, text.split(",")))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not an axis, or several such as 3,2") from None


def parse_sample_rate(text: str) -> float:
    return _hertz(text, LEAST_BARE_RATE_HZ)


def parse_frequency(text: str) -> float:
    return _hertz(text, LEAST_BARE_FREQUENCY_HZ)


def which_unit(number: float) -> str:
    return f"{number:g}MHz if that is meant, or {number:g}Hz if it really is so low"


def _hertz(text: str, least_bare_hz: float) -> float:
    match = _TYPED.fullmatch(str(text).strip().lower())
    try:
        value_hz = float(match[1]) * _FACTORS[match[2]] if match else math.nan
    except ValueError:
        value_hz = math.nan
    if not match or not 0 < value_hz < math.inf:
        raise typer.BadParameter(f"{text!r} is not a positive number such as 2.4e6, 2.4M or 2.4MHz")
    if value_hz < least_bare_hz and not (match[2] or match[3]):
        raise typer.BadParameter(f"{text} needs its unit; write {which_unit(value_hz)}")
    return value_hz


def _flag(name: str, explanation: str, metavar: str | None = None, parser: Callable[[str], Any] | None = None) -> Any:
    return typer.Option(name, help=explanation, metavar=metavar, parser=parser)


@dataclass(frozen=True)
class FileOptions:
    elements: Annotated[
        int | None, _flag("--elements", "Channels in bare samples, or the length of a matrix's channel axis.", "M")
    ] = None
    dtype: Annotated[
        str | None, _flag("--dtype", "Type of bare samples, as SigMF names it: cf32_le, ci16_le, cu8...", "TYPE")
    ] = None
    layout: Annotated[Layout | None, _flag("--layout", "Order of bare samples; interleaved unless given.")] = None
    variable: Annotated[
        str | None,
        _flag("--variable", "The array in a .npz or .mat file, such as rx.iq, or the recording in an archive.", "NAME"),
    ] = None
    sample_rate_hz: Annotated[
        float | None,
        _flag("--sample-rate", "Such as 2.4e6 or 2.4MHz; overrides the file's.", "HZ", parse_sample_rate),
    ] = None
    center_frequency_hz: Annotated[
        float | None, _flag("--center-frequency", "Such as 433.92MHz; overrides the file's.", "HZ", parse_frequency)
    ] = None
    ignore_geometry: Annotated[bool, _flag("--ignore-geometry", "Disregard a SigMF file's element positions.")] = False
    axes: Annotated[
        Axes | None,
        _flag("--axis", "An array's axis of antennas, from 0. 3,2 joins two, the slowest first.", "N[,N]", _axes),
    ] = None
    snapshots: Annotated[
        int | None, _flag("--snapshots", "Samples that each channel was to hold, in a channel-major file.", "N")
    ] = None

    def __post_init__(self) -> None:
        require_positive(
            elements=self.elements,
            snapshots=self.snapshots,
            sample_rate=self.sample_rate_hz,
            center_frequency=self.center_frequency_hz,
        )
        if self.snapshots and self.layout != "channel-major":
            raise ValueError("--snapshots is for bare samples with --layout channel-major")


def require_positive(**flags: float | None) -> None:
    for flag, value in flags.items():
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"--{flag.replace('_', '-')} must be a positive number, got {value}")
