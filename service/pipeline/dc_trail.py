"""Tells when a faint bearing may be only what DC removal has left behind a strong source.

The running mean holds a little of every source, by chance. Subtracted, that hides under a source which stays, but shows
as a steady signal where one has stopped or moved away.
"""

import math
from collections.abc import Sequence

from doastream.dsp.dc_offset import MEMORY_S, SETTLING_S
from doastream.dsp.tracks import Measurement, Track, Tracks

OVER_USUAL = 20.0  # Chance, the coupling, and the whitening beside a moving source each add to it.
FADE_DB_PER_S = 20 * math.log10(math.e) / MEMORY_S
STOPPED_DB = 10.0  # A track that falls this far has lost its source, and may now follow the trail.
MOVED_BEAMS = 0.25


class DcTrail:
    def __init__(self) -> None:
        self._left_db, self._time_s = -math.inf, 0.0  # The strongest source that has left its place, fading.

    def may_hold(
        self, tracks: Tracks, seen: Sequence[Measurement], owners: Sequence[Track | None], sample_rate_hz: float
    ) -> bool:
        """Take in a window, once `tracks` has, and return whether any of its sources is no stronger than the trail."""
        left_db = self._left_db - FADE_DB_PER_S * (tracks.time_s - self._time_s)
        for track in tracks.held:
            if track.coasting or abs(track.rate_deg_per_s) * MEMORY_S > MOVED_BEAMS * tracks.beamwidth_deg:
                left_db = max(left_db, track.snr_db - FADE_DB_PER_S * (tracks.time_s - track.heard_s))
        faintest_db = math.inf
        for measured, owner in zip(seen, owners, strict=True):
            faintest_db = min(faintest_db, measured.snr_db)
            if owner and measured.snr_db < owner.snr_db - STOPPED_DB:
                left_db = max(left_db, owner.snr_db + STOPPED_DB)  # Its smoothed level has already fallen.
        self._left_db, self._time_s = left_db, tracks.time_s
        averaged = sample_rate_hz * min(max(tracks.time_s, SETTLING_S), 2 * MEMORY_S)
        return faintest_db < left_db + 10 * math.log10(OVER_USUAL / averaged)
