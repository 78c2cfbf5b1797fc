"""From the names on a command line to recordings: picks each file's reader, and applies the user's options."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from doastream.clients.files.channel_files import join_channels
from doastream.clients.files.geometry import position_notes
from doastream.clients.files.options import LEAST_BARE_FREQUENCY_HZ, LEAST_BARE_RATE_HZ, FileOptions, which_unit
from doastream.clients.files.readers.bare import read_bare
from doastream.clients.files.readers.gnuradio_meta import is_gnuradio_meta, read_gnuradio_meta
from doastream.clients.files.readers.kraken import read_iqf
from doastream.clients.files.readers.matlab import read_mat
from doastream.clients.files.readers.numpy_arrays import read_npy, read_npz
from doastream.clients.files.readers.wav import read_wav
from doastream.clients.files.recording import Recording, Segment, Segments, blamed_on, numeric_order
from doastream.clients.files.sigmf import archive
from doastream.clients.files.sigmf import reader as sigmf
from doastream.dsp.array import MAX_ELEMENTS, MIN_ELEMENTS
from doastream.service.messages.header import Layout
from doastream.service.printable import printable

Reader = Callable[[Path, FileOptions, bool], list[Recording]]  # The flag: whether this is the only file.

READERS: dict[str, Reader] = {
    sigmf.META: sigmf.read_sigmf,
    sigmf.COLLECTION: sigmf.read_collection,
    ".npy": read_npy,
    ".npz": read_npz,
    ".mat": read_mat,
    ".wav": read_wav,
    ".rf64": read_wav,
    ".w64": read_wav,
}
_COMPRESSED_SUFFIXES = (".gz", ".tgz", ".xz", ".bz2", ".zst", ".zip", ".7z")
_NO_OPTIONS = FileOptions()


def open_recordings(paths: Sequence[Path], options: FileOptions = _NO_OPTIONS) -> list[Recording]:
    """Open files, in numeric order. Those of one channel each, and Kraken's frames, make one recording together."""
    paths = _entry_points([Path(path) for path in paths])
    if options.axes and not any(_reader_by_name(path) in (read_npy, read_npz, read_mat) for path in paths):
        raise ValueError("--axis is for NumPy and MATLAB arrays")
    if all(path.suffix.lower() == ".iqf" for path in paths):
        with blamed_on(str(paths[0] if len(paths) == 1 else paths[0].with_name("*.iqf"))):
            parts = [_with_samples(read_iqf(paths))]
    else:
        parts = []
        for path in paths:
            with blamed_on(str(path)):
                parts += map(_with_samples, _reader(path)(path, options, len(paths) == 1))
    if len(parts) > 1 and _are_channels(parts):
        parts = [join_channels(parts)]
    recordings = []
    for part in parts:
        with blamed_on(part.name):
            recordings.append(_completed(part, options))
    return recordings


def open_recording(paths: Sequence[Path], options: FileOptions = _NO_OPTIONS) -> Recording:
    first, *others = open_recordings(paths, options)
    if others:
        raise ValueError(
            f"{first.name} and {others[0].name} are separate recordings; give one, or pick it with --variable"
        )
    return first


def _entry_points(paths: list[Path]) -> list[Path]:
    """Return the file that opens each recording, once, so that `capture/*` works although it names companions too."""
    if not paths:
        raise ValueError("no file was given")
    entries = {}
    for path in paths:
        described = [path.with_name(name + sigmf.META) for name in (path.stem, path.name)] if path.name else []
        if path.suffix == ".hdr":
            path = path.with_suffix("")
        elif not _reader_by_name(path) and not path.is_dir():
            path = next((meta for meta in described if meta.is_file() and sigmf.describes(meta, path)), path)
        if path.is_dir():
            raise ValueError(f"{path} is a folder; name its files, as in {path / '*'}")
        if not path.stat().st_size or not path.is_file():
            raise ValueError(f"{path} is {'empty' if path.is_file() else 'a pipe or device; save it to a file first'}")
        entries[path.resolve()] = path
    # Without the suffix, so that site comes before site-2.
    ordered = sorted(
        entries.values(), key=lambda path: (numeric_order(str(path.with_suffix(""))), numeric_order(path.suffix))
    )
    collections = [path for path in ordered if path.suffix == sigmf.COLLECTION]
    collected = set()
    for path in collections:
        with blamed_on(str(path)):
            collected |= sigmf.collected(path)
    return [path for path in ordered if path not in collected]


def _reader_by_name(path: Path) -> Reader | None:
    is_archive = path.name.lower().endswith(archive.SUFFIXES)
    return sigmf.read_archive if is_archive else READERS.get(path.suffix.lower())


def _reader(path: Path) -> Reader:
    if reader := _reader_by_name(path):
        return reader
    suffix = path.suffix.lower()
    if suffix in _COMPRESSED_SUFFIXES:
        raise ValueError("it is compressed; unpack it first")
    if suffix == ".iqf":
        raise ValueError("Kraken's frames cannot be read together with other files")
    return read_gnuradio_meta if is_gnuradio_meta(path) else read_bare


def _with_samples(recording: Recording) -> Recording:
    if not recording.snapshots:
        raise ValueError("; ".join(["it holds no whole snapshot to use", *recording.notes]))
    if isinstance(recording.segments, Segments):
        return recording
    segments = [segment for segment in recording.segments if segment.samples.snapshots]
    if len({segment.samples.elements for segment in segments}) > 1:
        raise ValueError("its number of channels changes partway")
    return replace(recording, segments=segments)


def _are_channels(parts: Sequence[Recording]) -> bool:
    places = {part.first_element for part in parts} - {None}
    return all(part.elements == 1 for part in parts) or len(places) == len(parts)


def _completed(recording: Recording, options: FileOptions) -> Recording:
    """Check a recording against the options and the limits, and give it the rate and frequency that the user stated."""
    elements = recording.elements
    if options.elements not in (None, elements):
        cure = "if each file holds all the channels, say so with --layout" if options.dtype else "leave the flag out"
        raise ValueError(
            f"--elements is {options.elements}, but this is {elements} channels ({recording.form}); {cure}"
        )
    if not MIN_ELEMENTS <= elements <= MAX_ELEMENTS:
        cure = "give the files of all the channels together" if elements == 1 else "check --elements"
        raise ValueError(f"bearings need {MIN_ELEMENTS} to {MAX_ELEMENTS} channels, and it has {elements}; {cure}")
    _require_hertz(recording, options)
    if options.sample_rate_hz or options.center_frequency_hz:
        recording = _retuned(recording, options)
    positions_m = () if options.ignore_geometry else recording.positions_m
    if positions_m and len(positions_m) != elements:
        raise ValueError(
            f"it places {len(positions_m)} elements but holds {elements}; mend it or give --ignore-geometry"
        )
    notes = [*recording.notes, *position_notes(positions_m, recording.first.pose)]
    if options.ignore_geometry:
        recording = replace(recording, layout=Layout(calibrated=recording.layout.calibrated))
    recording = replace(
        recording, name=printable(recording.name).replace("\n", " "), notes=notes, positions_m=positions_m
    )
    if recording.array.is_placed and positions_m and not recording.center_frequency_hz:
        raise ValueError("it states its positions in metres, but not its frequency; give --center-frequency")
    return recording


def _require_hertz(recording: Recording, options: FileOptions) -> None:
    """Ask about a rate or frequency that someone seems to have typed into the file in MHz."""
    for flag, stated_hz, given_hz, least_hz in (
        ("sample-rate", recording.sample_rate_hz, options.sample_rate_hz, LEAST_BARE_RATE_HZ),
        ("center-frequency", recording.center_frequency_hz, options.center_frequency_hz, LEAST_BARE_FREQUENCY_HZ),
    ):
        if stated_hz and stated_hz < least_hz and not given_hz and not recording.from_service:
            what = flag.replace("-", " ")
            raise ValueError(f"it states a {what} of {stated_hz:g} Hz; give --{flag} {which_unit(stated_hz)}")


def _retuned(recording: Recording, options: FileOptions) -> Recording:
    def retuned(segment: Segment) -> Segment:
        return replace(
            segment,
            sample_rate_hz=options.sample_rate_hz or segment.sample_rate_hz,
            center_frequency_hz=options.center_frequency_hz or segment.center_frequency_hz,
        )

    return replace(recording, segments=Segments(lambda: map(retuned, recording.segments), recording.snapshots))
