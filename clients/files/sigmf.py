"""SigMF recordings, collections and archives.

The `sigmf` package is not used: it silently misreads archives of several recordings, and captures with headers.
"""

import cmath
import math
import tarfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path, PurePosixPath

from doastream.clients.files.geometry import Point
from doastream.clients.files.matrix import listed
from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording, Segment, blamed_on, cut_short, join_channels, numeric_order
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import SampleType
from doastream.clients.files.samples import interleaved, scaled
from doastream.clients.files.sigmf_metadata import Capture, Collection, Metadata, Position
from doastream.clients.files.timeline import UNIX_TIMES_NS, positive
from doastream.dsp.array import MAX_ELEMENTS

META, DATA, COLLECTION = ".sigmf-meta", ".sigmf-data", ".sigmf-collection"
_DATETIME_STEP_NS = 1000  # Most writers stop at microseconds.

Folder = Callable[[str], Region | None]  # Finds a file by name, in a real folder or in an archive's.


def read_sigmf(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    return [_recording(path.name, Region.of_file(path), partial(_beside, path))]


def read_collection(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    return [_collection(path.name, Region.of_file(path), lambda name: partial(_beside, path))]


def read_archive(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    members, notes = _members(path)

    def folder_of(name: str) -> Folder:
        """Return the folder that holds the file of this name, wherever the archive keeps it."""
        parent = next((member.parent for member in members if member.name == name), PurePosixPath())
        return lambda sibling: members.get(parent / sibling)

    metas = sorted((member for member in members if member.suffix == META), key=lambda meta: numeric_order(str(meta)))
    collections = [member for member in members if member.suffix == COLLECTION]
    if not metas:
        raise ValueError(f"it {'is truncated before any' if notes else 'holds no'} {META} file")
    if options.variable is not None:
        names, metas = [meta.stem for meta in metas], [meta for meta in metas if meta.stem == options.variable]
        if not metas:
            raise ValueError(f"it has no recording {options.variable!r}; give --variable one of {listed(names)}")
    elif collections:
        found = _collection(path.name, members[collections[0]], folder_of)
        return [replace(found, notes=[*notes, *found.notes])]
    recordings = [
        _recording(f"{path.name}/{meta.name}", members[meta], lambda name, at=meta.parent: members.get(at / name))  # type: ignore[misc]
        for meta in metas
    ]
    return [replace(recording, notes=[*notes, *recording.notes]) for recording in recordings]


def describes(meta: Path, path: Path) -> bool:
    """Return whether `path` is the dataset of this metadata file, or its bare name."""
    if path.suffix == DATA or not path.exists():
        return True
    with blamed_on(str(meta)):
        return Metadata.parse(Region.of_file(meta)).whole.dataset == path.name


def collected(collection: Path) -> set[Path]:
    return {collection.parent / (name + META) for name in Collection.parse(Region.of_file(collection)).names}


def _beside(path: Path, name: str) -> Region | None:
    if Path(name).name != name:
        raise ValueError(f"its metadata names the path {name!r}, where only a file in the same folder is allowed")
    return Region.of_file(path.with_name(name)) if path.with_name(name).is_file() else None


def _members(path: Path) -> tuple[dict[PurePosixPath, Region], list[str]]:
    """Locate an archive's files without extracting them, and say whether it is truncated."""
    members, whole = {}, Region.of_file(path)
    try:
        with tarfile.open(path, "r:") as archive:
            for member in archive:
                # macOS's tar adds a ._NAME of its own beside each file.
                if member.isfile() and not PurePosixPath(member.name).name.startswith("._"):
                    members[PurePosixPath(member.name)] = whole.part(member.offset_data, member.size)
                    if member.issparse():
                        raise ValueError("it is a sparse archive; unpack it with tar first")
    except tarfile.TarError as error:
        if not members:
            raise ValueError(f"it is not an uncompressed tar archive ({error}); if compressed, unpack it") from error
        return members, ["truncated: the archive stops short; its whole snapshots are read"]
    return members, []


def _collection(name: str, region: Region, folder_of: Callable[[str], Folder]) -> Recording:
    collection, streams = Collection.parse(region), []
    for stream in collection.names:
        folder = folder_of(stream + META)
        if (meta := folder(stream + META)) is None:
            raise ValueError(f"its stream {stream + META!r} is missing")
        streams.append(_recording(stream + META, meta, folder, collection.collection.geometry))
    return replace(join_channels(streams), name=name)


def _recording(name: str, meta: Region, folder: Folder, geometry: Sequence[Position] | None = None) -> Recording:
    metadata = Metadata.parse(meta)
    whole, captures = metadata.whole, metadata.captures or [Capture.model_validate({})]
    kind = SampleType.named(whole.datatype)
    data_name = whole.dataset or PurePosixPath(name).stem + DATA
    if whole.metadata_only or (data := folder(data_name)) is None:
        raise ValueError(f"it is metadata alone: the samples should be beside it, in {data_name!r}")
    if any(earlier.start > later.start for earlier, later in pairwise(captures)):
        raise ValueError("its captures are not sorted by core:sample_start")
    notes: list[str] = []
    segments = list(_segments(metadata, captures, data.part(0, data.size - whole.trailing_bytes), kind, notes))
    stated = {_points(each.geometry) for each in captures if each.geometry and each.calibration is None}
    if len(stated) > 1:
        notes.append("its elements move between captures; the first positions are used")
    geometry = next((each.geometry for each in captures if each.geometry), whole.geometry or geometry)
    points = _points(geometry or [])
    if whole.spacing_m and not points and whole.channels <= MAX_ELEMENTS:
        points = tuple((0.0, channel * whole.spacing_m, 0.0) for channel in range(whole.channels))
    if len(points) > whole.channels and whole.first_element is not None:
        points = points[whole.first_element :][: whole.channels]
    return Recording(name, f"SigMF {kind}", segments, notes, points, whole.first_element)


def _points(geometry: Sequence[Position]) -> tuple[Point | None, ...]:
    return tuple(position.point_m for position in geometry)


def _segments(
    metadata: Metadata, captures: list[Capture], data: Region, kind: SampleType, notes: list[str]
) -> Iterator[Segment]:
    whole = metadata.whole
    snapshot_bytes, rate_hz = whole.channels * kind.size, positive(whole.sample_rate_hz)
    # The specification leaves open whether sample_start counts from core:offset or from the file's start.
    origin = whole.offset if captures[0].start >= whole.offset else 0
    if captures[0].start > origin:
        captures = [Capture.model_validate({"core:sample_start": origin}), *captures]
    header_bytes, calibrations, truncated = 0, 0, False
    for capture, following in zip(captures, [*captures[1:], None], strict=True):
        header_bytes += capture.header_bytes
        start_byte = (capture.start - origin) * snapshot_bytes + header_bytes
        region = data.part(start_byte, (following.start - capture.start) * snapshot_bytes if following else None)
        if not truncated and (start_byte > data.size or region.size % snapshot_bytes):
            notes += cut_short(region.size % snapshot_bytes) or ["truncated: its last captures lie beyond its samples"]
            truncated = True
        if capture.calibration is not None:
            calibrations += 1
            continue
        samples = interleaved(region, kind, whole.channels)
        if capture.full_scale:
            samples = replace(samples, full_scale=capture.full_scale)
        if capture.phase_offset_deg:
            samples = scaled(samples, cmath.exp(-1j * math.radians(capture.phase_offset_deg)))
        index = capture.start - origin + whole.offset if capture.global_index is None else capture.global_index
        end = following is not None and _is_pause(capture, following, rate_hz)
        time_ns = capture.time_ns if capture.time_ns is not None and 0 <= capture.time_ns < UNIX_TIMES_NS.stop else None
        yield Segment(samples, index, time_ns, rate_hz, positive(capture.center_frequency_hz), end)
    if calibrations:
        notes.append(f"captures marked spatial:calibration skipped: {calibrations}")


def _is_pause(capture: Capture, following: Capture, rate_hz: float | None) -> bool:
    """Return whether the recorder meant to stop between these captures, so that no loss is to be counted."""
    if following.follows_end is not None:
        return following.follows_end
    if following.calibration is not None:
        return True
    if following.global_index is not None or capture.time_ns is None or following.time_ns is None or not rate_hz:
        return False
    expected_ns = (following.start - capture.start) * 1e9 / rate_hz
    return abs(following.time_ns - capture.time_ns - expected_ns) > _DATETIME_STEP_NS + 1e9 / rate_hz
