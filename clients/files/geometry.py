"""From the element positions that a file states to the one spacing of a uniform line."""

from collections.abc import Sequence

import numpy as np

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


def direction_notes(positions_m: Sequence[Point | None]) -> list[str]:
    """Warn where our angle, which is positive towards element 0, is not SigMF's azimuth."""
    step = _step_m(positions_m)
    if step is None or step[1] > (1 - TOLERANCE**2) * np.linalg.norm(step):
        return []
    if -step[1] > (1 - TOLERANCE**2) * np.linalg.norm(step):
        return ["its elements run towards -y, so angles are minus SigMF's azimuth unless `reverse_channels` is set"]
    return ["its elements do not lie along y, so angles are from the line's broadside and not SigMF's azimuth"]
