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

from doastream.service.messages.diagnostics import SpectrumReport
from doastream.service.messages.estimate import Coupling, EstimateMessage
from doastream.service.pipeline.follower import Follower
from doastream.service.pipeline.settings import NOMINAL_RATE_HZ

SUFFIXES = (".png", ".svg", ".pdf")
STREAM_INCHES = (11, 6.4)
MOST_STREAMS = 12
MOST_LABELLED_TRACKS = 10
MOST_COUPLINGS = 2000
ANGLE_LABEL = "Angle from broadside (degrees)"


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
        figure = Figure(figsize=(STREAM_INCHES[0], STREAM_INCHES[1] * len(drawn)), dpi=120, layout="constrained")
        if len(drawn) < len(self._streams):
            figure.suptitle(f"The first {len(drawn)} of {len(self._streams)} streams")
        for stream, place in zip(drawn, figure.subfigures(len(drawn), squeeze=False).flat, strict=True):
            stream.draw(place)
        return figure

    def save(self) -> None:
        self.figure().savefig(self._path)


class StreamPlot:
    def __init__(self, first: EstimateMessage) -> None:
        self._first = self._last = self._fullest = first
        self._windows = self._fullest_at = 0
        self._spectrum: SpectrumReport | None = None
        self._tracks: defaultdict[int | None, array[float]] = defaultdict(lambda: array("d"))  # Time, angle, time...
        self._couplings: list[tuple[float, Coupling]] = []
        self._coupling_stride = 1
        self._flags: set[str] = set()

    def add(self, estimate: EstimateMessage, follower: Follower) -> None:
        time_s = self._time_s(estimate)
        for source in estimate.sources:
            self._tracks[source.track_id].extend((time_s, source.angle_deg))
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
        facts.append(f"spacing {last.spacing_wavelengths:.3g} wavelengths{' (assumed)' * last.spacing_assumed}")
        if self._flags:
            facts.append(f"flags: {' '.join(sorted(self._flags))}")
        place.suptitle(f"{last.stream}: {', '.join(facts)}", fontweight="bold", parse_math=False, wrap=True)
        panels = self._draw_spectrum, self._draw_tracks, self._draw_taps, self._draw_tap_history
        for number, panel in enumerate(panels, 1):
            axes = place.add_subplot(2, 2, number)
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
            axes.plot(spectrum.angles_deg, spectrum.power_db, color="0.35", linewidth=0.9)
            axes.set(title=f"Spectrum {when}", ylabel="Power over the noise (dB)")
        else:
            axes.set(title=f"Sources {when} (no spectrum with --method or Dask)", ylabel="SNR (dB)")
        for source in self._fullest.sources:
            level_db = (
                np.interp(source.angle_deg, spectrum.angles_deg, spectrum.power_db) if spectrum else source.snr_db
            )
            axes.errorbar(source.angle_deg, level_db, xerr=source.std_deg, fmt="o", color=_colour(source.track_id))
            _label(axes, f"{source.angle_deg:+.2f}°", source.angle_deg, float(level_db), ha="center")
        axes.margins(y=0.15)
        axes.set(xlabel=ANGLE_LABEL, xlim=(-90, 90), xticks=range(-90, 91, 30))

    def _draw_tracks(self, axes: Axes) -> None:
        longest = sorted(self._tracks, key=lambda track: -len(self._tracks[track]))
        # A noisy recording may hold thousands of short tracks, and a line for each would take minutes.
        rest = array("d")
        for rank, track in enumerate(longest):
            if track is None or rank >= MOST_LABELLED_TRACKS:
                rest.extend(self._tracks[track])
            else:
                self._dots(axes, self._tracks[track], _colour(track))
                _label(axes, f"#{track}", *self._tracks[track][-2:], ha="right")
        self._dots(axes, rest, _colour(None))
        if not longest:
            axes.text(0.5, 0.6, "No source above the noise", ha="center", transform=axes.transAxes)
        low_deg, high_deg = axes.get_ylim() if longest else (-90, 90)
        axes.update_datalim([(0, low_deg), (self._time_s(self._last), high_deg)])
        axes.autoscale_view()
        axes.set(title="Tracks", xlabel=self._time_label, ylabel=ANGLE_LABEL)
        axes.set_ylim(max(low_deg - 5, -90), min(high_deg + 5, 90))

    def _dots(self, axes: Axes, points: "array[float]", colour: str) -> None:
        size = 3 if self._windows > 50 else 8
        axes.plot(points[::2], points[1::2], ".", color=colour, markersize=size, rasterized=True)

    def _draw_taps(self, axes: Axes) -> None:
        coupling = self._last.coupling
        taps = np.array(coupling.re) + 1j * np.array(coupling.im)
        for lag, tap in enumerate(taps[1:], 1):
            std = coupling.std[lag] / np.sqrt(2)  # Half of a complex tap's variance lies along its magnitude.
            axes.errorbar(lag, abs(tap), yerr=std, fmt="o", capsize=4, color=f"C{lag - 1}")
            _label(axes, f"{np.degrees(np.angle(tap)):+.0f}°", lag, abs(tap) + std, ha="center")
        if len(taps) == 1:
            axes.text(0.5, 0.5, "No coupling", ha="center", transform=axes.transAxes)
        axes.set(title="Coupling at the end, with each tap's phase", xlabel="Elements apart", ylabel="Magnitude")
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


def _merit(estimate: EstimateMessage) -> tuple[int, int]:
    return len(estimate.sources), estimate.snapshots


def _colour(track: int | None) -> str:
    return "0.6" if track is None else f"C{track % 10}"


def _label(axes: Axes, text: str, x: float, y: float, *, ha: str) -> None:
    axes.annotate(text, (x, y), xytext=(0, 6), textcoords="offset points", ha=ha, fontsize=9)
