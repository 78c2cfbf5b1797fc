"""From the way that people describe an array, by a short form or by its positions, to its `Geometry`."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from doastream.dsp.array import MAX_ELEMENTS, MIN_ELEMENTS, Indices, Real
from doastream.dsp.geometry import Geometry

ASSUMED_SPACING = 0.5
LEAST_SPACING, MOST_SPACING = 1e-3, 1e3  # In wavelengths. Anything beyond them is a mistake of units.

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


def check_description(
    *,
    array: str | None = None,
    spacing: Spacing | None = None,
    spacing_m: Spacing | None = None,
    radius_m: float | None = None,
    positions_wavelengths: ArrayLike | None = None,
    positions_m: ArrayLike | None = None,
    polarisations: ArrayLike | None = None,
) -> None:
    """Raise ValueError if the parts of a description contradict each other."""
    sizes = {
        "spacing": spacing,
        "spacing_m": spacing_m,
        "radius_m": radius_m,
        "positions_wavelengths": positions_wavelengths,
        "positions_m": positions_m,
    }
    given = [name for name, value in sizes.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"give {given[0]} or {given[1]}, not both")
    form = ShortForm.parse(array or "line")
    if (positions := positions_m if positions_wavelengths is None else positions_wavelengths) is not None:
        if array:
            raise ValueError(f"give array or {given[0]}, not both")
        Geometry(positions, polarisations)
    elif polarisations is not None:
        raise ValueError("polarisations go with positions; a panel of two polarisations is written as panel:4x8x2")
    elif radius_m is not None and form.name != "circle":
        raise ValueError(f"radius_m is for a circle, but array is {form}")
    elif (np.ndim(spacing or 0) or np.ndim(spacing_m or 0)) and form.name != "panel":
        raise ValueError(f"only a panel has two spacings, but array is {form}; a decimal is written with a point")


def geometry_of(
    elements: int | None,
    *,
    array: str | None = None,
    spacing: Spacing | None = None,
    spacing_m: Spacing | None = None,
    radius_m: float | None = None,
    positions_wavelengths: ArrayLike | None = None,
    positions_m: ArrayLike | None = None,
    polarisations: ArrayLike | None = None,
    wavelength_m: float | None = None,
) -> Geometry:
    """Return the array that these stream settings describe: by default, a line at half a wavelength.

    `elements` is how many channels the data have. A panel or positions can do without it.
    """
    check_description(
        array=array,
        spacing=spacing,
        spacing_m=spacing_m,
        radius_m=radius_m,
        positions_wavelengths=positions_wavelengths,
        positions_m=positions_m,
        polarisations=polarisations,
    )
    metric = {"spacing_m": spacing_m, "radius_m": radius_m, "positions_m": positions_m}
    in_metres = next((name for name, value in metric.items() if value is not None), None)
    if in_metres and not wavelength_m:
        raise ValueError(f"{in_metres} needs the stream's centre frequency; state it, or give the size in wavelengths")
    positions = positions_m if positions_wavelengths is None else positions_wavelengths
    if positions is None:
        if radius_m is not None and elements:
            spacing_m = 2 * radius_m * math.sin(math.pi / elements)
        size = next((each for each in (spacing, spacing_m) if each is not None), ASSUMED_SPACING)
        positions, polarisations = positions_of(elements, array, size)
    places = np.asarray(positions, np.float64)
    if elements not in (None, len(places)):
        raise ValueError(
            f"there are {len(places)} positions, but the stream has {elements} channels; "
            "give one position for each, or pick the inputs with `channels`"
        )
    unscaled = Geometry(places, polarisations)
    scale = 1 / wavelength_m if in_metres and wavelength_m else 1.0
    check_spacing(unscaled.least_distance * scale)
    return Geometry(places * scale, polarisations) if in_metres else unscaled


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
