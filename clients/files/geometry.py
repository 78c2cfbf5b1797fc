"""From the element positions that a file states to the spacing and the direction of a uniform line."""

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
    """Return the spacing as a block states it, or None if a position is unknown. Any other shape raises ValueError.

    Our angle is SigMF's azimuth when the elements run towards +y, so the spacing is negative when they run towards -y.
    """
    if (step := _step_m(positions_m)) is None:
        return None
    return float(np.linalg.norm(step)) * (-1 if _along_y(step) and step[1] < 0 else 1)


def _along_y(step: Point) -> bool:
    return bool(abs(step[1]) > (1 - TOLERANCE**2) * np.linalg.norm(step))


def direction_notes(positions_m: Sequence[Point | None]) -> list[str]:
    step = _step_m(positions_m)
    if step is None or _along_y(step):
        return []
    return ["its elements do not lie along y, so angles are from the line's broadside and not SigMF's azimuth"]
