"""The maths: arrays in, frozen results out."""

from doastream.dsp.array import coupling_matrix, steering
from doastream.dsp.bound import cramer_rao_bound_deg
from doastream.dsp.estimators import estimate
from doastream.dsp.flags import Flag
from doastream.dsp.options import most_sources, most_taps
from doastream.dsp.results import Estimate
from doastream.dsp.sampling import effective_share
from doastream.dsp.tracker import Tracker

__all__ = [
    "Estimate",
    "Flag",
    "Tracker",
    "coupling_matrix",
    "cramer_rao_bound_deg",
    "effective_share",
    "estimate",
    "most_sources",
    "most_taps",
    "steering",
]
