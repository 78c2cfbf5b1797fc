"""The ImBSBL paper's Algorithm 1 as printed, and the methods to compare with. None of them is the real-time path."""

from doastream.dsp.methods.catalogue import METHODS, check_method, estimate_with, run_method

__all__ = ["METHODS", "check_method", "estimate_with", "run_method"]
