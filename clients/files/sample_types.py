"""The ways one complex sample is stored, and their conversion to the two types that blocks carry."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

CF32 = np.dtype("<c8")
CI16 = np.dtype("<u4")  # An int16 pair as one item, so that it is indexed and transposed like a complex64.

TYPE_NAMES = "cf32_le (GNU Radio, UHD float), ci16_le (UHD short), cu8 (rtl_sdr), ci8 (HackRF) or another SigMF name"
_SIGMF_NAME = re.compile(r"([cr])(?:([iu]8)(?:_[lb]e)?|(f32|f64|[iu]16|[iu]32)_([lb])e)")


@dataclass(frozen=True)
class SampleType:
    """I then Q, each stored as `component`."""

    component: np.dtype[Any]

    @classmethod
    def named(cls, name: str) -> "SampleType":
        match = _SIGMF_NAME.fullmatch(name.strip().lower())
        if not match:
            raise ValueError(f"{name!r} is not a sample type; use {TYPE_NAMES}")
        if match[1] == "r":
            raise ValueError(f"its samples are real ({name}), and bearings need complex IQ")
        number = match[2] or match[3]
        return cls(np.dtype(f"{'>' if match[4] == 'b' else '<'}{number[0]}{int(number[1:]) // 8}"))

    def __str__(self) -> str:
        order = {"<": "_le", ">": "_be", "|": ""}[self.component.str[0]]
        return f"c{self.component.kind}{8 * self.component.itemsize}{order}"

    @property
    def size(self) -> int:
        return 2 * self.component.itemsize

    @property
    def full_scale(self) -> float | None:
        """The decoded size of I or Q at which a converter of this type clips, where a block's default is not right."""
        if self.component.kind == "f":
            return None
        return 1.0 if self.component.itemsize > 2 else 127 * 256 if self.component == np.int8 else None

    def decode(self, stored: NDArray[np.uint8]) -> NDArray[Any]:
        """Turn the bytes along the last axis into CF32 or CI16 items. Integers keep their full scale."""
        values = stored.view(self.component)
        kind, width = self.component.kind, self.component.itemsize
        if kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):  # The reducer counts what is not finite.
                return values.astype("<f4", copy=False).view(CF32)
        if kind == "u" and width > 1:
            values = (values ^ (1 << (8 * width - 1))).view(f"i{width}")
        if width > 2:
            return _times(values, 2.0 ** (1 - 8 * width), "<f4").view(CF32)
        if width == 2:
            return values.astype("<i2", copy=False).view(CI16)
        if kind == "i":
            return _times(values, 256, "<i2").view(CI16)
        widened = _times(values, 257, "<u2")  # Puts 127.5, an unsigned byte's true zero, at mid-scale.
        widened ^= 0x8000
        return widened.view(CI16)


def _times(values: NDArray[Any], factor: float, dtype: str) -> NDArray[Any]:
    """Convert and scale in one pass."""
    return np.asarray(np.multiply(values, factor, dtype=dtype))


def as_complex(items: NDArray[Any]) -> NDArray[np.complex64]:
    """Return CF32 or CI16 items as complex numbers with a full scale of 1."""
    if items.dtype == CF32:
        return items
    return _times(np.ascontiguousarray(items).view("<i2"), 2.0**-15, "<f4").view(CF32)


def as_snapshots(items: NDArray[Any]) -> NDArray[Any]:
    """Return (snapshots, elements) items in the shape and type that a block is made from."""
    if items.dtype == CI16:
        items = np.ascontiguousarray(items).view("<i2").reshape(*items.shape, 2)
    return items.swapaxes(0, 1)


def from_parts(real: NDArray[Any], imaginary: NDArray[Any]) -> NDArray[np.complex64]:
    joined = np.empty_like(real, dtype=CF32)
    with np.errstate(over="ignore", invalid="ignore"):
        joined.real, joined.imag = real, imaginary
    return joined
