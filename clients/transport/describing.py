"""Turns settings that describe an array into header fields, so that the description travels with the samples."""

import msgspec
import numpy as np

from doastream.service.messages.block import Block
from doastream.service.messages.header import Layout, version_for
from doastream.service.pipeline.array import Array
from doastream.service.pipeline.continuity import Tuning
from doastream.service.pipeline.settings import StreamSettings
from doastream.service.pipeline.suitability import span_of


class Describer:
    """Adds the settings to what a sender states, by the service's own rules of which one wins.

    Args:
        spacing_frequency_hz: At which a size in wavelengths is meant. By default, the first tuning.
    """

    def __init__(self, settings: StreamSettings, spacing_frequency_hz: float | None = None) -> None:
        self._settings, self._spacing_frequency_hz = settings, spacing_frequency_hz
        self._last: tuple[object, Tuning] | None = None

    def block(self, block: Block) -> Block:
        """Describe a block whose header states all that its sender knows."""
        header = block.header
        frequency_hz = header.center_frequency_hz or None
        tuning = self.tuning(Tuning(header.elements, None, frequency_hz, header.spacing_m, header.layout))
        fields = {"v": version_for(tuning.layout), "spacing_m": tuning.spacing_m, "layout": tuning.layout}
        return Block(block.stream, msgspec.structs.replace(header, **fields), block.samples)

    def tuning(self, tuning: Tuning) -> Tuning:
        """Return it with the array, or raise ValueError if the settings cannot suit it. A retune moves no antenna."""
        self._spacing_frequency_hz = self._spacing_frequency_hz or tuning.center_frequency_hz
        stated = (tuning.elements, tuning.center_frequency_hz is None, tuning.spacing_m, tuning.layout)
        if self._last is None or self._last[0] != stated:
            self._last = stated, self._described(tuning)
        return tuning._replace(spacing_m=self._last[1].spacing_m, layout=self._last[1].layout)

    def _described(self, tuning: Tuning) -> Tuning:
        array = self._array(tuning)
        merged, own = array.settings, tuning.layout or Layout()
        calibrated = own.calibrated if merged.calibrated is None else merged.calibrated and not merged.calibration
        pose: dict[str, object] = {
            "heading_deg": merged.heading_deg,
            "tilt_deg": merged.tilt_deg,
            "calibrated": calibrated,
        }
        if not self._settings.spacing_assumed and len(array.channels) == tuning.elements:
            placed = _placed(tuning, array, pose)
            # The same settings may meet these samples again, and must not then swap the channels a second time.
            again = self._array(placed)
            if again.channels == array.channels and np.allclose(again.geometry.positions, array.geometry.positions):
                return placed
        return tuning._replace(layout=_layout(msgspec.structs.asdict(own) | pose))

    def _array(self, tuning: Tuning) -> Array:
        return Array(self._settings, span_of(tuning, None, self._spacing_frequency_hz))


def _placed(tuning: Tuning, array: Array, pose: dict[str, object]) -> Tuning:
    """State where each input's antenna is: in metres if the frequency is known."""
    geometry, wavelength_m, elements = array.geometry, array.wavelength_m, np.argsort(array.channels)
    if array.options.geometry is None and wavelength_m and abs(np.diff(elements)).max() == 1:
        spacing_m = array.options.spacing * wavelength_m * int(elements[1] - elements[0])
        return tuning._replace(spacing_m=spacing_m, layout=_layout(pose))
    positions = (geometry.positions[elements] * (wavelength_m or 1)).round(12)
    fields = {"positions_m" if wavelength_m else "positions_wavelengths": positions, **pose}
    if geometry.polarisation_count > 1:
        fields["polarisations"] = geometry.polarisations[elements]
    return tuning._replace(spacing_m=None, layout=_layout(fields))


def _layout(fields: dict[str, object]) -> Layout | None:
    return None if (layout := Layout.of(**fields)) == Layout() else layout
