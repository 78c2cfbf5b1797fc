"""A recording's spectrum, tracks and coupling as one picture."""

import contextlib
from array import array
from collections import defaultdict
from pathlib import Path

import numpy as np

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure
except ImportError as error:
    raise ImportError("--plot needs the plot extra: pip install matplotlib") from error

from doastream.clients.cli.display.tables import spacing_words
from doastream.dsp.array import Real
from doastream.service.messages.diagnostics import SpectrumReport
from doastream.service.messages.estimate import ArrayShape, Coupling, EstimateMessage
from doastream.service.pipeline.follower import Follower
from doastream.service.pipeline.settings import NOMINAL_RATE_HZ

SUFFIXES = (".png", ".svg", ".pdf")
WIDTH_INCHES, ROW_INCHES = 11, 3.2
MOST_STREAMS = 12
MOST_LABELLED_TRACKS = 10
MOST_COUPLINGS = 2000
ANGLE_LABEL, AZIMUTH_LABEL, ELEVATION_LABEL = (
    "Angle from broadside (degrees)",
    "Azimuth (degrees)",
    "Elevation (degrees)",
)
TIME, ANGLE, ELEVATION, FLAGGED = range(4)  # The numbers kept of each measurement.


class Plot:
    """Gathers estimates as they come. A path that cannot work is refused at once, before the recording is read."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in SUFFIXES:
            raise ValueError(f"--plot {path}: end the name with one of {', '.join(SUFFIXES)}")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"--plot {path}: there is no folder {path.parent}")
        self._path = path
        self._streams: dict[str, StreamPlot] = {}

    def add(self, estimate: EstimateMessage, follower: Follower) -> None:
        """Take an estimate while it is the follower's newest, because only then can its spectrum be had."""
        if estimate.stream not in self._streams:
            self._streams[estimate.stream] = StreamPlot(estimate)
        self._streams[estimate.stream].add(estimate, follower)

    def figure(self) -> Figure:
        drawn = list(self._streams.values())[:MOST_STREAMS]
        rows = [stream.rows for stream in drawn]
        figure = Figure(figsize=(WIDTH_INCHES, ROW_INCHES * sum(rows)), dpi=120, layout="constrained")
        if len(drawn) < len(self._streams):
            figure.suptitle(f"The first {len(drawn)} of {len(self._streams)} streams")
        for stream, place in zip(
            drawn, figure.subfigures(len(drawn), squeeze=False, height_ratios=rows).flat, strict=True
        ):
            stream.draw(place)
        return figure

    def save(self) -> None:
        self.figure().savefig(self._path)


class StreamPlot:
    def __init__(self, first: EstimateMessage) -> None:
        self._first = self._last = self._fullest = first
        self._windows = self._fullest_at = 0
        self._spectrum: SpectrumReport | None = None
        self._tracks: defaultdict[int | None, array[float]] = defaultdict(lambda: array("d"))
        self._couplings: list[tuple[float, Coupling]] = []
        self._coupling_stride = 1
        self._flags: set[str] = set()
        self._has_elevations = False

    @property
    def rows(self) -> int:
        return 3 if self._has_elevations else 2

    def add(self, estimate: EstimateMessage, follower: Follower) -> None:
        time_s = self._time_s(estimate)
        for source in estimate.sources:
            elevation_deg = np.nan if source.elevation_deg is None else source.elevation_deg
            self._tracks[source.track_id].extend((time_s, source.angle_deg, elevation_deg, bool(source.flags)))
            self._has_elevations |= source.elevation_deg is not None
        if self._windows % self._coupling_stride == 0:
            self._couplings.append((time_s, estimate.coupling))
            if len(self._couplings) > MOST_COUPLINGS:
                self._couplings, self._coupling_stride = self._couplings[::2], 2 * self._coupling_stride
        # A later window of equal merit knows the coupling better, but a spectrum is too costly to take from each.
        merit, best = _merit(estimate), _merit(self._fullest)
        if merit > best or (merit == best and self._windows >= 2 * self._fullest_at):
            self._fullest, self._fullest_at = estimate, self._windows
            with contextlib.suppress(KeyError):  # Other methods keep no spectrum, and a cluster's stays there.
                self._spectrum = follower.spectrum(estimate.stream)
        self._last, self._windows = estimate, self._windows + 1
        self._flags.update(estimate.flags)

    def draw(self, place: SubFigure) -> None:
        last = self._last
        facts = [f"{self._windows:,} window{'s' * (self._windows > 1)}"]
        facts.append(spacing_words(last))
        if self._flags:
            facts.append(f"flags: {' '.join(sorted(self._flags))}")
        place.suptitle(f"{last.stream}: {', '.join(facts)}", fontweight="bold", parse_math=False, wrap=True)
        sky = [self._draw_sky, self._draw_elevations] if self._has_elevations else []
        panels = self._draw_spectrum, self._draw_tracks, *sky, self._draw_taps, self._draw_tap_history
        for number, panel in enumerate(panels, 1):
            axes = place.add_subplot(self.rows, 2, number)
            axes.grid(color="0.92")
            axes.set_axisbelow(True)
            axes.spines[["top", "right"]].set_visible(False)
            panel(axes)

    def _time_s(self, estimate: EstimateMessage) -> float:
        """Return the time from the recording's start to the window's middle."""
        first, rate_hz = self._first, estimate.sample_rate_hz or NOMINAL_RATE_HZ
        if estimate.time_ns is not None and first.time_ns is not None:
            return (estimate.time_ns - first.time_ns) / 1e9 + estimate.snapshots / 2 / rate_hz
        return (estimate.sample_index - first.sample_index + estimate.snapshots / 2) / rate_hz

    @property
    def _time_label(self) -> str:
        return "Time (s)" if self._last.sample_rate_hz else f"Time (s, if the rate is {NOMINAL_RATE_HZ:,.0f} S/s)"

    def _draw_spectrum(self, axes: Axes) -> None:
        when = f"at {self._time_s(self._fullest):.3g} s"
        if spectrum := self._spectrum:
            angles_deg = np.array(spectrum.angles_deg)
            angles_deg -= 360 * np.round(angles_deg / 360)  # A sector may run past the rear.
            order = np.argsort(angles_deg)
            curve = angles_deg[order], np.array(spectrum.power_db)[order]
            axes.plot(*curve, color="0.35", linewidth=0.9)
            axes.set(title=f"Spectrum {when}", ylabel="Power over the noise (dB)")
        else:
            axes.set(title=f"Sources {when} (no spectrum with --method or Dask)", ylabel="SNR (dB)")
        for source in self._fullest.sources:
            level_db = np.interp(source.angle_deg, *curve) if spectrum else source.snr_db
            axes.errorbar(source.angle_deg, level_db, xerr=source.std_deg, fmt="o", color=_colour(source.track_id))
            bearing = "" if source.bearing_deg is None else f"\nbearing {source.bearing_deg:.1f}°"
            _label(axes, f"{source.angle_deg:+.2f}°{bearing}", source.angle_deg, float(level_db), ha="center")
        axes.margins(y=0.15)
        self._angle_axis(axes)

    @property
    def _angle_label(self) -> str:
        return ANGLE_LABEL if self._last.array_shape == ArrayShape.LINE else AZIMUTH_LABEL

    @property
    def _reach_deg(self) -> int:
        """How far the angles may lie from broadside. A panel that does not face x may see past 90° too."""
        widest_deg = max((np.abs(_table(points)[:, ANGLE]).max() for points in self._tracks.values()), default=0)
        return 180 if self._last.array_shape in (ArrayShape.LEVEL, ArrayShape.SOLID) or widest_deg > 90 else 90

    def _angle_axis(self, axes: Axes) -> None:
        reach = self._reach_deg
        axes.set(xlabel=self._angle_label, xlim=(-reach, reach), xticks=range(-reach, reach + 1, reach // 3))

    def _draw_tracks(self, axes: Axes) -> None:
        self._draw_against_time(axes, ANGLE, self._reach_deg)
        axes.set(title="Tracks", ylabel=self._angle_label)

    def _draw_elevations(self, axes: Axes) -> None:
        self._draw_against_time(axes, ELEVATION, 90)
        axes.set(title="Tracks in elevation", ylabel=ELEVATION_LABEL)

    def _draw_sky(self, axes: Axes) -> None:
        self._draw_measurements(axes, ANGLE, ELEVATION)
        for track in sorted(self._tracks, key=lambda track: -len(self._tracks[track]))[:MOST_LABELLED_TRACKS]:
            angle_deg, elevation_deg = _table(self._tracks[track])[-1, [ANGLE, ELEVATION]]
            if track is not None and np.isnan(elevation_deg):
                axes.axvline(angle_deg, color=_colour(track), linestyle=":")
                _label(axes, f" #{track}, elevation unknown ", angle_deg, 0, ha="right" if angle_deg > 0 else "left")
        self._angle_axis(axes)
        axes.set(
            title="The sky, as the array sees it", ylabel=ELEVATION_LABEL, ylim=(-90, 90), yticks=range(-90, 91, 30)
        )

    def _draw_against_time(self, axes: Axes, column: int, reach_deg: int) -> None:
        self._draw_measurements(axes, TIME, column)
        if not self._tracks:
            axes.text(0.5, 0.6, "No source above the noise", ha="center", transform=axes.transAxes)
        low_deg, high_deg = axes.get_ylim() if self._tracks else (-reach_deg, reach_deg)
        axes.update_datalim([(0, low_deg), (self._time_s(self._last), high_deg)])
        axes.autoscale_view()
        axes.set(xlabel=self._time_label, ylim=(max(low_deg - 5, -reach_deg), min(high_deg + 5, reach_deg)))

    def _draw_measurements(self, axes: Axes, across: int, up: int) -> None:
        """Draw each track in its colour, as dots, or as crosses where its source was flagged."""
        longest = sorted(self._tracks, key=lambda track: -len(self._tracks[track]))
        labelled = [track for track in longest[:MOST_LABELLED_TRACKS] if track is not None]
        # A noisy recording may hold thousands of short tracks, and a line for each would take minutes.
        rest = array("d")
        for track in self._tracks.keys() - set(labelled):
            rest.extend(self._tracks[track])
        tables = [*((track, _table(self._tracks[track])) for track in labelled), (None, _table(rest))]
        size = 3 if self._windows > 50 else 8
        for flagged, marker in enumerate(".x"):
            for track, table in tables:
                points = table[table[:, FLAGGED] == flagged]
                (line,) = axes.plot(*points[:, [across, up]].T, marker, color=_colour(track), markersize=size)
                line.set(rasterized=True, clip_on=False, in_layout=False)  # A source may lie on the frame.
        for track, table in tables[:-1]:
            if len(known := table[np.isfinite(table[:, up])]):
                _label(axes, f"#{track}", known[-1, across], known[-1, up], ha="right")
        if any(table[:, FLAGGED].any() for _, table in tables):
            axes.set_title("× flagged", loc="right", fontsize=9)

    def _draw_taps(self, axes: Axes) -> None:
        coupling = self._last.coupling
        taps = np.array(coupling.re) + 1j * np.array(coupling.im)
        for lag, tap in enumerate(taps[1:], 1):
            std = coupling.std[lag] / np.sqrt(2)  # Half of a complex tap's variance lies along its magnitude.
            axes.errorbar(lag, abs(tap), yerr=std, fmt="o", capsize=4, color=f"C{lag - 1}")
            _label(axes, f"{np.degrees(np.angle(tap)):+.0f}°", lag, abs(tap) + std, ha="center")
        if len(taps) == 1:
            axes.text(0.5, 0.5, "No coupling", ha="center", transform=axes.transAxes)
        axes.set(
            title="Coupling at the end, with each tap's phase", xlabel="Neighbour, from the nearest", ylabel="Magnitude"
        )
        axes.set(xticks=range(1, len(taps)), xlim=(0.5, max(len(taps), 2) - 0.5))
        axes.set_ylim(0, 1.2 * axes.get_ylim()[1])

    def _draw_tap_history(self, axes: Axes) -> None:
        history = [*self._couplings, (self._time_s(self._last), self._last.coupling)]
        times_s = [time_s for time_s, _ in history]
        for lag in range(1, max(len(taps.re) for _, taps in history)):
            sizes = [np.hypot(taps.re[lag], taps.im[lag]) if lag < len(taps.re) else np.nan for _, taps in history]
            axes.plot(times_s, sizes, color=f"C{lag - 1}", marker=".", markevery=[-1])
            _label(axes, f"c{lag}", times_s[-1], sizes[-1], ha="right")
        axes.set(title="Coupling against time", xlabel=self._time_label, ylabel="Magnitude")
        axes.set_ylim(0, 1.2 * axes.get_ylim()[1])


def _table(numbers: "array[float]") -> Real:
    return np.array(numbers).reshape(-1, FLAGGED + 1)


def _merit(estimate: EstimateMessage) -> tuple[int, int]:
    return len(estimate.sources), estimate.snapshots


def _colour(track: int | None) -> str:
    return "0.6" if track is None else f"C{track % 10}"


def _label(axes: Axes, text: str, x: float, y: float, *, ha: str) -> None:
    axes.annotate(text, (x, y), xytext=(0, 6), textcoords="offset points", ha=ha, fontsize=9)
