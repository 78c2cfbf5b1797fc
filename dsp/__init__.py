"""The maths: arrays in, frozen results out.

The names below load on first use, so that a program which only reads results does not wait for Numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
