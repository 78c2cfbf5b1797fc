"""The array that a stream's settings describe: which input is which element, and where each element is."""

import itertools
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import SPEED_OF_LIGHT_M_PER_S, Complex, Complex64, Real, unambiguous_sector_deg
from doastream.dsp.compass import Compass
from doastream.dsp.description import ASSUMED_SPACING, DESCRIPTION, POSITIONS, check_spacing
from doastream.dsp.geometry import Geometry, Shape
from doastream.dsp.options import MAX_FRACTIONAL_BANDWIDTH, Options, check_sectors
from doastream.service.messages.estimate import ArrayShape
from doastream.service.messages.header import Layout
from doastream.service.messages.hop import HopHeader
from doastream.service.pipeline.settings import StreamSettings

MAX_WINDOW_BYTES = 256 * 2**20
RESPONSE_ELEMENTS, RESPONSE_DIRECTIONS, SKY_DIRECTIONS = 64, 1024, 4096


class Span(NamedTuple):
    """What one band of a stream covers."""

    inputs: int
    center_frequency_hz: float | None
    bandwidth_hz: float | None
    offset_hz: float = 0.0  # From the stream's centre frequency.
    spacing_m: float | None = None  # As the sender states it, with its sign.
    spacing_frequency_hz: float | None = None  # At which a spacing in wavelengths is meant; else the stream's centre.
    layout: Layout | None = None

    @classmethod
    def of(cls, header: HopHeader) -> "Span":
        frequency_hz, bandwidth_hz = header.center_frequency_hz or None, header.bandwidth_hz or header.sample_rate_hz
        stated = header.spacing_m, header.spacing_frequency_hz, header.layout
        return cls(header.elements, frequency_hz, bandwidth_hz, header.offset_hz, *stated)


class Array:
    """A stream's settings, applied to one band of it. Raises ValueError if they cannot suit it."""

    def __init__(self, settings: StreamSettings, span: Span) -> None:
        inputs, center_frequency_hz, bandwidth_hz, offset_hz = span[:4]
        if settings.channels and max(settings.channels) >= inputs:
            raise ValueError(f"channels names input {max(settings.channels)}, but the stream has 0 to {inputs - 1}")
        self.span, self.given = span, settings
        self.settings = settings = _completed_by_sender(settings, span)
        if center_frequency_hz and offset_hz >= center_frequency_hz:
            raise ValueError(f"offset_hz must be less than the sub-band's centre frequency, got {offset_hz:g}")
        self.wavelength_m = SPEED_OF_LIGHT_M_PER_S / center_frequency_hz if center_frequency_hz else None
        self.channels = list(settings.channels or range(inputs))[:: -1 if settings.reverse_channels else 1]
        if settings.window_hops > (most := MAX_WINDOW_BYTES // (8 * len(self.channels) ** 2)):
            raise ValueError(f"a window of {len(self.channels)} elements holds at most {most} hops; lengthen the hop")
        self._gains = settings.calibration.gains(self.channels, inputs) if settings.calibration else None
        self._in_order = not settings.invert_iq and self.channels == list(range(inputs))
        share = bandwidth_hz / center_frequency_hz if bandwidth_hz and center_frequency_hz else 0.0
        vouched_for = bool(settings.calibration or (span.layout and span.layout.calibrated))
        spacing, geometry = self._placed()
        try:
            check_sectors(settings.sector_deg, None, geometry is None or geometry.shape == Shape.LINE)
        except ValueError as error:
            raise ValueError(f"sector_deg: {error}") from None
        self.options = Options(
            spacing=spacing,
            sources=settings.sources,
            sector_deg=settings.sector_deg,
            taps=settings.taps,
            fractional_bandwidth=min(share, MAX_FRACTIONAL_BANDWIDTH),
            elevation_sector_deg=settings.elevation_sector_deg,
            calibrated=vouched_for if settings.calibrated is None else settings.calibrated,
            geometry=geometry,
        )
        self.geometry = self.options.check_against(len(self.channels))
        _ = self.geometry.lattice  # An array too large to scan is refused here, before it reaches the worker.
        self.shape = ArrayShape.of(self.geometry)
        self.compass = Compass(self.geometry, settings.heading_deg, settings.tilt_deg, settings.elevation_deg)

    def _placed(self) -> tuple[float, Geometry | None]:
        """Return the spacing in wavelengths, and the geometry of any array but a line that is given by that alone."""
        settings, frequency_hz, meant_hz = self.settings, self.span.center_frequency_hz, self.span.spacing_frequency_hz
        # The antennas stay where they are, whereas a retune or a sub-band has a wavelength of its own.
        stretch = frequency_hz / (meant_hz or frequency_hz - self.span.offset_hz) if frequency_hz else 1.0
        described = settings.geometry(len(self.channels), self.wavelength_m)
        if settings.spacing_m or settings.radius_m or settings.positions_m:
            stretch = 1.0
        if _is_plain_line(settings):
            size = settings.spacing_m or settings.spacing or ASSUMED_SPACING
            assert not isinstance(size, tuple)
            spacing = size / self.wavelength_m if settings.spacing_m and self.wavelength_m else size * stretch
            check_spacing(spacing)
            return spacing, None
        check_spacing(described.least_distance * stretch)
        return described.least_distance * stretch, Geometry(described.positions * stretch, described.polarisations)

    def responses(self, elements: NDArray[np.intp]) -> Complex:
        """Return how these elements hear a far source from all round: (elements, directions)."""
        return np.asarray(
            np.exp(2j * np.pi * self.geometry.positions[elements] @ _directions_all_round(self.geometry).T)
        )

    def input_responses(self) -> tuple[NDArray[np.intp], Complex]:
        """Return some inputs, and how the radio gives a far source on them from all round: (inputs, directions)."""
        geometry = self.geometry
        # The two polarisations of a wave may have any ratio, so one of them stands for the array.
        elements = np.flatnonzero(geometry.polarisations == 0)[:RESPONSE_ELEMENTS]
        responses = self.responses(elements)
        responses = responses.conj() if self.settings.invert_iq else responses
        gains = 1 if self._gains is None else self._gains[elements, None]
        return np.array(self.channels)[elements], responses * gains

    def arrange(self, scatter: Complex64) -> Complex64:
        """Turn the inputs' Σ x xᴴ into the calibrated elements'. Only lower triangles count."""
        if not self._in_order:
            places, signs = self._reordering
            scatter = scatter.take(places)
            scatter.view(np.float32)[...] *= signs
        return scatter if self._gains is None else scatter * self._correction

    @cached_property
    def _reordering(self) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Where each entry is found, and the signs of its two parts."""
        row, column = np.meshgrid(self.channels, self.channels, indexing="ij")
        places = np.maximum(row, column) * self.span.inputs + np.minimum(row, column)
        conjugated = (row < column) != self.settings.invert_iq
        signs = np.stack([np.ones(row.shape), np.where(conjugated, -1, 1)], axis=-1).reshape(len(row), -1)
        return places, signs.astype(np.float32)

    @cached_property
    def _correction(self) -> Complex64:
        """What undoes the gains in each entry."""
        assert self._gains is not None
        inverse = 1 / (self._gains.conj() if self.settings.invert_iq else self._gains)
        return np.outer(inverse, inverse.conj()).astype(np.complex64)


def _directions_all_round(geometry: Geometry) -> Real:
    """Return unit vectors, shape (directions, 3), that sample the array's responses evenly."""
    if geometry.shape == Shape.LINE:
        reach = math.sin(math.radians(unambiguous_sector_deg(1 / geometry.lattice.periods[0])[1]))
        along = np.linspace(-reach, reach, RESPONSE_DIRECTIONS)
        return np.asarray(np.column_stack([along, 0 * along, np.sqrt(1 - along**2)]) @ geometry.axes)
    # A sunflower's seeds, which a flat array sees evenly spread over its disc of direction cosines.
    seed = np.arange(SKY_DIRECTIONS)
    radius, turn = np.sqrt(seed / (SKY_DIRECTIONS - 1)), seed * np.pi * (3 - math.sqrt(5))
    side = np.where(seed % 2, -1, 1) if geometry.shape == Shape.SOLID else 1
    own = np.column_stack([radius * np.cos(turn), radius * np.sin(turn), side * np.sqrt(1 - radius**2)])
    return np.asarray(own @ geometry.axes)


def _is_plain_line(settings: StreamSettings) -> bool:
    return settings.array in (None, "line") and not (settings.positions_wavelengths or settings.positions_m)


def _completed_by_sender(settings: StreamSettings, span: Span) -> StreamSettings:
    """Return the settings, with whatever they leave open taken from the stream's headers."""
    layout, changes = span.layout or Layout(), {}
    # A shape without a size, or a size without a shape, says less than the sender's positions do.
    placed = settings.positions_wavelengths or settings.positions_m or (settings.array and not settings.spacing_assumed)
    if layout.has_positions and not placed:
        changes = dict.fromkeys(DESCRIPTION) | _stated_positions(layout, settings.channels, span.inputs)
    elif span.spacing_m and _is_plain_line(settings):
        changes = _stated_line(settings, span.spacing_m)
    for name in ("heading_deg", "tilt_deg"):
        if getattr(settings, name) is None and getattr(layout, name) is not None:
            changes[name] = getattr(layout, name)
    return settings.model_copy(update=changes) if changes else settings


def _stated_positions(layout: Layout, channels: tuple[int, ...] | None, inputs: int) -> dict[str, object]:
    """`channels` picks among the positions, and its order says which input feeds each, as when cables are swapped."""
    picked, stated = sorted(channels or range(inputs)), dict[str, object]()
    for name in (*POSITIONS, "polarisations"):
        if (values := getattr(layout, name)) is not None:
            if len(values) != inputs:
                raise ValueError(f"the sender's layout has {len(values)} {name}, but its stream has {inputs} channels")
            stated[name] = tuple(values[channel] for channel in picked)
    return stated


def _stated_line(settings: StreamSettings, spacing_m: float) -> dict[str, object]:
    """Put element 0 on the right, and take the sender's spacing unless the settings state one."""
    channels = settings.channels or (0, 1)
    changes: dict[str, object] = {"reverse_channels": True} if spacing_m * (channels[-1] - channels[0]) < 0 else {}
    if settings.spacing_assumed:
        stride, *others = {later - earlier for earlier, later in itertools.pairwise(sorted(channels))}
        if others:
            raise ValueError("the inputs in channels are not evenly spaced by the stated geometry; pick ones that are")
        changes["spacing_m"] = abs(spacing_m) * stride
    return changes
