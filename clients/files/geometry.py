"""From the element positions that a file states to the spacing and the direction of a uniform line."""

from collections.abc import Sequence

import numpy as np

from doastream.service.pipeline.settings import StreamSettings

Point = tuple[float, float, float]  # In metres. In SigMF, +x is boresight, +y is left and +z is up.
TOLERANCE = 0.03  # Of the spacing: enough for positions that were rounded to the millimetre at 6 GHz.


def _step_m(positions_m: Sequence[Point | None]) -> Point | None:
    known = [position for position in positions_m if position is not None]
    if len(known) < max(len(positions_m), 2):
        return None
    with np.errstate(all="ignore"):
        line, step = np.linspace(known[0], known[-1], len(known), retstep=True)
        on_line = np.linalg.norm(line - known, axis=1).max() < TOLERANCE * np.linalg.norm(step) < np.inf
    if not on_line:
        raise ValueError(
            "its elements are not evenly spaced along a line, in channel order; "
            "give --ignore-geometry, and pick such a line with `channels` in the settings"
        )
    x, y, z = np.asarray(step).tolist()
    return x, y, z


def line_spacing_m(positions_m: Sequence[Point | None]) -> float | None:
    """Return the spacing, or None if a position is unknown. Raise ValueError for any other shape of array."""
    step = _step_m(positions_m)
    return None if step is None else float(np.linalg.norm(step))


def runs_backwards(positions_m: Sequence[Point | None]) -> bool:
    """Return whether the elements run towards -y. Our angle is SigMF's azimuth when they run towards +y."""
    step = _step_m(positions_m)
    return step is not None and _along_y(step) and step[1] < 0


def _along_y(step: Point) -> bool:
    return bool(abs(step[1]) > (1 - TOLERANCE**2) * np.linalg.norm(step))


def direction_notes(positions_m: Sequence[Point | None]) -> list[str]:
    step = _step_m(positions_m)
    if step is None or _along_y(step):
        return []
    return ["its elements do not lie along y, so angles are from the line's broadside and not SigMF's azimuth"]


def with_geometry(settings: StreamSettings, positions_m: Sequence[Point | None]) -> StreamSettings:
    """Return the settings with the file's spacing, unless they state one, and with element 0 on the right."""
    channels = settings.channels or range(len(positions_m))
    if not positions_m or max(channels) >= len(positions_m):  # The pipeline names a channel that is not there.
        return settings
    if runs_backwards([positions_m[channels[0]], positions_m[channels[-1]]]):
        settings = settings.patched({"reverse_channels": True})
    if settings.spacing_assumed:
        return settings.patched({"spacing_m": line_spacing_m([positions_m[channel] for channel in sorted(channels)])})
    return settings
