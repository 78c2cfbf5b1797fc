"""SigMF recordings, collections and archives.

The `sigmf` package is not used: it silently misreads archives of several recordings, and captures with headers.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath

from doastream.clients.files.channel_files import join_channels
from doastream.clients.files.options import FileOptions
from doastream.clients.files.readers.matrix import listed
from doastream.clients.files.recording import Recording, blamed_on, numeric_order
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import SampleType
from doastream.clients.files.sigmf.archive import Members, archive_members
from doastream.clients.files.sigmf.captures import Captures
from doastream.clients.files.sigmf.metadata import Collection, ElementGeometry, Metadata, points_of
from doastream.dsp.array import MAX_ELEMENTS
from doastream.service.messages.header import Layout

META, DATA, COLLECTION = ".sigmf-meta", ".sigmf-data", ".sigmf-collection"

Folder = Callable[[PurePosixPath], Region | None]  # Finds a file by its path, on disk or in an archive.


def read_sigmf(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    return [_recording(path.name, PurePosixPath(path.name), partial(_beside, path))]


def read_collection(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    collection, folder = Collection.parse(Region.of_file(path)), partial(_beside, path)
    return [_joined(path.name, collection, _streams(collection, folder), folder)]


def read_archive(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    members, notes = archive_members(path)
    ordered = sorted(members, key=lambda member: numeric_order(str(member)))
    metas, collections = ([member for member in ordered if member.suffix == suffix] for suffix in (META, COLLECTION))
    if not metas:
        raise ValueError(f"it {'is truncated before any' if notes else 'holds no'} {META} file")
    if options.variable is not None:
        names = dict.fromkeys(member.stem for member in (*collections, *metas))
        collections = [member for member in collections if member.stem == options.variable]
        metas = [meta for meta in metas if meta.stem == options.variable and not collections]
        if not metas and not collections:
            raise ValueError(f"it has no recording {options.variable!r}; give --variable one of {listed(names)}")
    recordings = []
    for member in collections:
        collection = Collection.parse(members[member])
        streams = [_located(members, member.parent, stream) for stream in _candidates(collection)]
        name = path.name if len(collections) == 1 else f"{path.name}/{member.name}"
        recordings.append(_joined(name, collection, streams, members.get))
        metas = [meta for meta in metas if meta not in streams]
    if not collections:
        recordings = [_recording(f"{path.name}/{meta.name}", meta, members.get) for meta in metas]
    elif metas:
        notes.append(f"left out, as no collection names them: {listed([meta.stem for meta in metas])}")
    return [replace(recording, notes=[*notes, *recording.notes]) for recording in recordings]


def describes(meta: Path, path: Path) -> bool:
    """Return whether `path` is the dataset of this metadata file, or its bare name."""
    if path.suffix == DATA or not path.exists():
        return True
    with blamed_on(str(meta)):
        return Metadata(Region.of_file(meta)).whole.dataset == path.name


def collected(path: Path) -> set[Path]:
    return {path.parent / meta for meta in _streams(Collection.parse(Region.of_file(path)), partial(_beside, path))}


def _beside(path: Path, name: PurePosixPath) -> Region | None:
    return Region.of_file(path.parent / name) if (path.parent / name).is_file() else None


def _candidates(collection: Collection) -> list[list[PurePosixPath]]:
    """Return where each stream may lie below the collection's folder, the likeliest first.

    sigmf-python stores the paths that it was given, which may be full ones, and from another machine.
    """
    candidates = []
    for name in collection.names:
        path = PureWindowsPath(name.removesuffix(META) + META)  # It splits at both kinds of slash.
        parts = path.parts[bool(path.anchor) :]
        tails = (parts[first:] for first in range(len(parts)))
        candidates.append([PurePosixPath(*tail) for tail in tails if ".." not in tail])
    return candidates


def _streams(collection: Collection, folder: Folder) -> list[PurePosixPath]:
    return [next(filter(folder, stream), stream[-1]) for stream in _candidates(collection)]


def _located(members: Members, parent: PurePosixPath, stream: Sequence[PurePosixPath]) -> PurePosixPath:
    """Find a stream below its collection, or else wherever the archive keeps a file of its name."""
    below = (parent / candidate for candidate in stream if parent / candidate in members)
    return next(below, None) or next((member for member in members if member.name == stream[-1].name), stream[-1])


def _joined(name: str, collection: Collection, streams: Sequence[PurePosixPath], folder: Folder) -> Recording:
    if len(set(streams)) < len(streams):
        raise ValueError(f"two of its streams lead to one file, {max(streams, key=streams.count).name!r}")
    parts = [_recording(meta.name, meta, folder, collection.geometry) for meta in streams]
    return replace(join_channels(parts), name=name)


def _recording(name: str, meta: PurePosixPath, folder: Folder, geometry: ElementGeometry | None = None) -> Recording:
    if (region := folder(meta)) is None:
        raise ValueError(f"its stream {meta.name!r} is missing")
    metadata = Metadata(region)
    whole, kind = metadata.whole, SampleType.named(metadata.whole.datatype)
    data_name = whole.dataset or meta.stem + DATA
    if Path(data_name).name != data_name:
        raise ValueError(f"its metadata names the path {data_name!r}, where only a file in the same folder is allowed")
    if whole.metadata_only or (data := folder(meta.parent / data_name)) is None:
        raise ValueError(f"it is metadata alone: the samples should be beside it, in {data_name!r}")
    captures = Captures(metadata, data.part(0, data.size - whole.trailing_bytes), kind)
    points = points_of(captures.geometry or whole.geometry or geometry or ())
    if whole.spacing_m and not points and whole.channels <= MAX_ELEMENTS:
        points = tuple((0.0, channel * whole.spacing_m, 0.0) for channel in range(whole.channels))
    if len(points) > whole.channels and whole.first_element is not None:
        points = points[whole.first_element :][: whole.channels]
    form, from_service = f"SigMF {kind}", whole.format_version is not None
    layout = Layout(
        positions_wavelengths=whole.positions_wavelengths,
        polarisations=whole.polarisations,
        calibrated=whole.calibrated,
    )
    return Recording(name, form, captures.segments, captures.notes, points, whole.first_element, from_service, layout)
