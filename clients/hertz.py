"""Rates and frequencies as people type them. A number that was probably meant in MHz is never taken for Hz."""

import math
import re

import typer

LEAST_BARE_RATE_HZ = 1e3  # Rates in MS/s lie below this, and those of radios and sound cards above.
LEAST_BARE_FREQUENCY_HZ = 1e5  # Likewise for carriers in MHz, up to 100 GHz.

_TYPED = re.compile(r"([0-9._e+-]+) ?([kmg]?)(hz|s/s|sps)?")
_FACTORS = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}


def sample_rate_hz(text: str) -> float:
    return _hertz(text, LEAST_BARE_RATE_HZ)


def frequency_hz(text: str) -> float:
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
