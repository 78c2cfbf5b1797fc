"""A stream's pooled coupling in a form that can be stored, with the array that it belongs to."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from doastream.dsp.results import CouplingKind, PooledCoupling
from doastream.service.pipeline.array import Array
from doastream.service.pipeline.settings.calibration import MAX_COEFFICIENTS

SAME_WITHIN = 0.005  # Of frequency or spacing. A tap's phase then moves by a degree or so for each element.
DRIFT_SINCE_CALIBRATION = 0.01  # Of each tap, as a standard deviation.


class ArrayIdentity(BaseModel):
    """All that a coupling depends on."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    channels: list[int]
    invert_iq: bool
    calibration_crc32: int | None
    spacing_wavelengths: float
    center_frequency_hz: float | None
    positions_wavelengths: list[tuple[float, float, float]] | None = None  # None: a uniform line along y.
    polarisations: list[int] | None = None

    @classmethod
    def of(cls, array: Array) -> Self:
        calibration, geometry = array.settings.calibration, array.options.geometry
        return cls(
            channels=array.channels,
            invert_iq=array.settings.invert_iq,
            calibration_crc32=calibration.crc32 if calibration else None,
            spacing_wavelengths=array.options.spacing,
            center_frequency_hz=array.span.center_frequency_hz,
            positions_wavelengths=geometry.positions.tolist() if geometry else None,
            polarisations=geometry.polarisations.tolist() if geometry else None,
        )

    def matches(self, other: Self) -> bool:
        return (
            (self.channels, self.invert_iq) == (other.channels, other.invert_iq)
            and self.calibration_crc32 == other.calibration_crc32
            and math.isclose(self.spacing_wavelengths, other.spacing_wavelengths, rel_tol=SAME_WITHIN)
            and math.isclose(self.center_frequency_hz or 0, other.center_frequency_hz or 0, rel_tol=SAME_WITHIN)
            and self.polarisations == other.polarisations
            and self._has_the_shape_of(other)
        )

    def _has_the_shape_of(self, other: Self) -> bool:
        own, others = (np.array(each.positions_wavelengths or []) / each.spacing_wavelengths for each in (self, other))
        return own.shape == others.shape and np.allclose(own, others, rtol=0, atol=SAME_WITHIN)


class SavedCoupling(BaseModel):
    """The fields after `array` are those of `PooledCoupling`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    v: Literal[1, 2]
    array: ArrayIdentity
    taps: int = Field(ge=1, le=MAX_COEFFICIENTS)
    information: list[list[float]]
    information_mean: list[float]
    snapshots: float = Field(ge=0)
    model: CouplingKind = CouplingKind.BANDED  # Version 1 knew no other.

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        size = len(self.information_mean)
        if size % 2 or size < 2 * (self.taps - 1) or [len(row) for row in self.information] != [size] * size:
            raise ValueError("information must be square, with two rows for each tap after the first")
        return self

    @classmethod
    def of(cls, pooled: PooledCoupling, array: ArrayIdentity) -> Self:
        return cls(
            v=2,
            array=array,
            taps=pooled.taps,
            information=pooled.information.tolist(),
            information_mean=pooled.information_mean.tolist(),
            snapshots=pooled.snapshots,
            model=pooled.model,
        )

    @property
    def pooled(self) -> PooledCoupling:
        size = len(self.information_mean)
        information = np.array(self.information).reshape(size, size)
        return PooledCoupling(self.taps, information, np.array(self.information_mean), self.snapshots, self.model)


def calibrated_coupling(array: Array) -> PooledCoupling | None:
    """Return the coupling that was measured with the array's calibration, to start a tracker from."""
    calibration = array.settings.calibration
    if not (calibration and calibration.coupling and calibration.reaches(array.span.center_frequency_hz)):
        return None
    taps, model = calibration.coupling, calibration.coupling_model
    # Taps are stored as the radio sends them. Impedances weigh outgoing waves, and keep the array's own sense.
    conjugate = array.settings.invert_iq and model == CouplingKind.BANDED
    mean = np.column_stack([taps.re, np.multiply(taps.im, -1 if conjugate else 1)])[1:].ravel()
    precision = np.repeat(2 / np.hypot(taps.std[1:], DRIFT_SINCE_CALIBRATION) ** 2, 2)
    return PooledCoupling(len(taps.re), np.diag(precision), precision * mean, 0.0, model)
