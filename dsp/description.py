"""From the way that people describe an array, by a short form or by its positions, to its `Geometry`."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypedDict, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from doastream.dsp.array import MAX_ELEMENTS, MIN_ELEMENTS, Indices, Real
from doastream.dsp.geometry import Geometry

ASSUMED_SPACING = 0.5
LEAST_SPACING, MOST_SPACING = 1e-3, 1e3  # In wavelengths. Anything beyond them is a mistake of units.
MOST_SPACING_FROM_METRES = 100.0  # In wavelengths. Millimetres taken for metres give more, on any usual array.
POSITIONS = ("positions_wavelengths", "positions_m")
SIZES = ("spacing", "spacing_m", "radius_m", *POSITIONS)  # An array has only one of these.
DESCRIPTION = ("array", *SIZES, "polarisations")

Spacing = float | Sequence[float]  # Between neighbours. On a panel it may be a pair: across, and up.

_PANEL = re.compile(r"panel\s*:\s*([0-9]{1,5})\s*[x×]\s*([0-9]{1,5})(?:\s*[x×]\s*([12]))?")


class ShortForm(NamedTuple):
    """A line, a circle or a panel. Only a panel states its size."""

    name: str
    rows: int = 1
    columns: int = 0
    polarisations: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        plain = text.strip().lower()
        if plain in ("line", "circle"):
            return cls(plain)
        if not (match := _PANEL.fullmatch(plain)):
            raise ValueError(
                "expected line, circle, panel:ROWSxCOLUMNS or, with two polarisations, panel:ROWSxCOLUMNSx2; "
                f"got {text!a:.40}. Any other array is given by its positions"
            )
        form = cls("panel", *map(int, match.groups("1")))
        if not MIN_ELEMENTS <= form.rows * form.columns <= form.elements <= MAX_ELEMENTS:
            raise ValueError(f"a panel has {MIN_ELEMENTS} to {MAX_ELEMENTS} elements in two or more places, got {form}")
        return form

    @property
    def elements(self) -> int:
        return self.rows * self.columns * self.polarisations

    def __str__(self) -> str:
        return f"panel:{self.rows}x{self.columns}" + "x2" * (self.polarisations - 1) if self.columns else self.name


class Description(TypedDict, total=False):
    """The stream settings that say where the elements are. Each may be left out, or be None."""

    array: str | None
    spacing: Spacing | None
    spacing_m: Spacing | None
    radius_m: float | None
    positions_wavelengths: ArrayLike | None
    positions_m: ArrayLike | None
    polarisations: ArrayLike | None


def checked_size(**description: Unpack[Description]) -> tuple[str, Any]:
    """Return the name and value of the one part that gives the array's size. Raise ValueError if parts disagree."""
    if unknown := description.keys() - DESCRIPTION:
        raise TypeError(f"an array is not described by {min(unknown)}")
    sizes = [(name, value) for name in SIZES if (value := description.get(name)) is not None]
    if len(sizes) > 1:
        raise ValueError(f"give {sizes[0][0]} or {sizes[1][0]}, not both")
    name, size = cast(tuple[str, Any], sizes[0] if sizes else ("spacing", ASSUMED_SPACING))
    array, polarisations = description.get("array"), description.get("polarisations")
    form = ShortForm.parse(array or "line")
    if name in POSITIONS:
        if array:
            raise ValueError(f"give array or {name}, not both")
        Geometry(size, polarisations)
    elif polarisations is not None:
        raise ValueError("polarisations go with positions; a panel of two polarisations is written as panel:4x8x2")
    elif name == "radius_m" and form.name != "circle":
        raise ValueError(f"radius_m is for a circle, but array is {form}")
    elif np.ndim(size) and form.name != "panel":
        raise ValueError(f"only a panel has two spacings, but array is {form}; a decimal is written with a point")
    return name, size


def geometry_of(
    elements: int | None, *, wavelength_m: float | None = None, **description: Unpack[Description]
) -> Geometry:
    """Return the array that is described: by default, a line at half a wavelength.

    `elements` is how many channels the data have. A panel or positions can do without it.
    """
    name, size = checked_size(**description)
    if not (wavelength := wavelength_m if name.endswith("_m") else 1.0):
        raise ValueError(
            f"{name} needs the stream's centre frequency; state it (--center-frequency, for a file), "
            "or give the size in wavelengths"
        )
    if name in POSITIONS:
        positions, polarisations = np.asarray(size, np.float64), description.get("polarisations")
    else:
        spacing = 2 * size * math.sin(math.pi / elements) if name == "radius_m" and elements else size
        positions, polarisations = positions_of(elements, description.get("array"), spacing)
    if elements not in (None, len(positions)):
        raise ValueError(
            f"there are {len(positions)} positions, but the stream has {elements} channels; "
            "give one position for each, or pick the inputs with `channels`"
        )
    unscaled = Geometry(positions, polarisations)
    if name.endswith("_m") and unscaled.least_distance > MOST_SPACING_FROM_METRES * wavelength:
        raise ValueError(
            f"the spacing comes to {unscaled.least_distance / wavelength:.3g} wavelengths; check the units: {name} "
            "is in metres, not millimetres, and the tuning is in hertz. If it is right, give it in wavelengths"
        )
    check_spacing(unscaled.least_distance / wavelength)
    return unscaled if wavelength == 1 else Geometry(positions / wavelength, polarisations)


def check_spacing(wavelengths: float) -> None:
    if not LEAST_SPACING * (1 - 1e-9) <= wavelengths <= MOST_SPACING * (1 + 1e-9):
        raise ValueError(
            f"the spacing comes to {wavelengths:.3g} wavelengths; check the units of the array's size and the tuning"
        )


def positions_of(elements: int | None, array: str | None, spacing: Spacing) -> tuple[Real, Indices]:
    """Return a short form's positions, shape (elements, 3), in the unit of `spacing`, and its polarisations."""
    form = ShortForm.parse(array or "line")
    size = tuple(spacing) if isinstance(spacing, Sequence) else spacing
    if form.name == "panel":
        _check_panel_size(form, elements)
        geometry = Geometry.panel(form.rows, form.columns, size, form.polarisations)  # type: ignore[arg-type]
    elif elements is None or isinstance(size, tuple):
        raise ValueError(f"a {form} needs the number of its elements, and one spacing")
    elif form.name == "circle":
        geometry = Geometry.circle(elements, size / (2 * math.sin(math.pi / max(elements, MIN_ELEMENTS))))
    else:
        geometry = Geometry.line(elements, size)
    return geometry.positions, geometry.polarisations


def _check_panel_size(form: ShortForm, elements: int | None) -> None:
    if elements is None or elements == form.elements:
        return
    near = [
        form._replace(polarisations=3 - form.polarisations),
        form._replace(rows=elements // (form.columns * form.polarisations)),
        form._replace(columns=elements // (form.rows * form.polarisations)),
    ]
    meant = next((other for other in near if other.elements == elements), None)
    cure = f"did you mean {meant}?" if meant else "correct `array`, or pick the inputs with `channels`"
    raise ValueError(f"array {form} has {form.elements} elements, but the stream has {elements} channels; {cure}")
