"""Runs `doastream` as on a disk with little room: past this size, a write is cut short and then fails."""

import resource
from functools import partial


def room_for(size_bytes):
    """Return the `preexec_fn` that sets the limit."""
    return partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size_bytes, size_bytes))
