"""Turns the maths' results into messages."""

import math
from collections.abc import Sequence
from typing import Any

from doastream.dsp.flags import Flag, causes_first
from doastream.dsp.results import Estimate
from doastream.dsp.tracks import Track, Tracks
from doastream.service.messages.diagnostics import ArrayReport, TrackReport, TracksReport
from doastream.service.messages.estimate import ArrayShape, Coupling, EstimateMessage, Source
from doastream.service.pipeline.array import Array
from doastream.service.pipeline.follower.doubts import Doubts
from doastream.service.pipeline.follower.window import Window

MAX_STD_DEG = 180.0  # Stands for "unknown", which JSON cannot say with infinity.


def estimate_message(
    stream: str,
    window: Window,
    array: Array,
    found: Estimate,
    tracks: Sequence[Track | None],
    doubts: Doubts,
    settings_number: int,
    published_ns: int | None,
) -> EstimateMessage:
    first, newest, calibration = window.headers[0], window.headers[-1], array.settings.calibration
    sources = [_source(array, found, index, track, doubts.of_sources[index]) for index, track in enumerate(tracks)]
    coupling = Coupling(found.coupling.real.tolist(), found.coupling.imag.tolist(), found.coupling_std.tolist())
    total = sum(coupling.re + coupling.im + coupling.std, found.misfit)
    for source in sources:
        total += source.angle_deg + source.snr_db
    if not math.isfinite(total):  # It would be published as null, where subscribers expect a number.
        raise ArithmeticError(f"the fit is not finite: {sources}, {coupling}")
    return EstimateMessage(
        stream=stream,
        seq=newest.seq,
        sample_index=first.sample_index,
        snapshots=window.snapshots,
        time_ns=first.time_ns,
        published_ns=published_ns,
        sample_rate_hz=first.sample_rate_hz,
        center_frequency_hz=array.span.center_frequency_hz,
        bandwidth_hz=array.span.bandwidth_hz,
        array_shape=array.shape,
        spacing_wavelengths=array.options.spacing,
        spacing_assumed=array.settings.spacing_assumed,
        sources=sources,
        coupling=coupling,
        noise_db=10 * math.log10(found.noise_power) if found.noise_power > 0 else None,
        misfit=found.misfit,
        flags=causes_first(doubts.of_window),
        excluded_channels=[array.channels[element] for element in found.excluded_channels],
        settings_number=settings_number,
        calibration=calibration.name if calibration else None,
        suggested_array=doubts.suggested_array,
        suggested_spacing=doubts.suggested_spacing,
    )


def _source(array: Array, found: Estimate, index: int, track: Track | None, flags: set[Flag]) -> Source:
    angle_deg, range_wavelengths = found.angles_deg.item(index), found.range_wavelengths.item(index)
    # A method that knows only lines gives no elevations.
    elevation_deg = found.elevations_deg.item(index) if len(found.elevations_deg) else math.nan
    optional: dict[str, Any] = array.compass.pointing(angle_deg, elevation_deg)
    if not math.isnan(elevation_deg):
        optional["elevation_deg"] = elevation_deg
        optional["elevation_std_deg"] = min(MAX_STD_DEG, found.elevation_std_deg.item(index))
    if track:
        optional["smoothed_angle_deg"] = track.angle_at(track.heard_s)
        optional["rate_deg_per_s"], optional["onset_ns"] = track.rate_deg_per_s, track.onset_ns
        if track.elevation:
            optional["smoothed_elevation_deg"] = track.elevation_at(track.heard_s)
            optional["elevation_rate_deg_per_s"] = track.elevation_rate_deg_per_s
    if math.isfinite(range_wavelengths):
        optional["range_wavelengths"] = range_wavelengths
        if array.wavelength_m:
            range_std_m = found.range_std_wavelengths.item(index) * array.wavelength_m
            optional["range_m"] = range_wavelengths * array.wavelength_m
            optional["range_std_m"] = range_std_m if math.isfinite(range_std_m) else None
    if found.width_deg is not None:
        optional["width_deg"] = found.width_deg.item(index)
    return Source(
        track_id=track.track_id if track else None,
        angle_deg=angle_deg,
        std_deg=min(MAX_STD_DEG, found.angle_std_deg.item(index)),
        snr_db=found.snr_db.item(index),
        flags=causes_first(flags),
        **optional,
    )


def array_report(array: Array) -> ArrayReport:
    geometry, settings, options = array.geometry, array.settings, array.options
    by_sender = settings.description != array.given.description
    by_settings = any(settings.description.values())
    all_elevations = (0.0 if array.shape == ArrayShape.LEVEL else -90.0, 90.0)
    return ArrayReport(
        shape=array.shape,
        positions_wavelengths=geometry.positions.tolist(),
        polarisations=geometry.polarisations.tolist(),
        axes=geometry.axes.tolist(),
        channels=array.channels,
        wavelength_m=array.wavelength_m,
        heading_deg=settings.heading_deg,
        tilt_deg=settings.tilt_deg,
        sector_deg=options.sector,
        elevation_sector_deg=None if array.shape == ArrayShape.LINE else options.elevation_sector_deg or all_elevations,
        beamwidth_deg=math.degrees(geometry.beamwidth),
        calibrated=options.calibrated,
        described_by="sender" if by_sender else "settings" if by_settings else "assumed",
    )


def tracks_report(tracks: Tracks) -> TracksReport:
    return TracksReport(
        tracks=[
            TrackReport(
                track_id=track.track_id,
                angle_deg=track.angle_at(tracks.time_s),
                rate_deg_per_s=track.rate_deg_per_s,
                elevation_deg=track.elevation_at(tracks.time_s) if track.elevation else None,
                elevation_rate_deg_per_s=track.elevation_rate_deg_per_s if track.elevation else None,
                snr_db=track.snr_db,
                coasting=track.coasting,
                age_s=tracks.time_s - track.started_s,
                silent_s=tracks.time_s - track.heard_s,
            )
            for track in tracks.held
        ]
    )
