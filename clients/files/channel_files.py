"""Files that each hold some of an array's channels, joined by sample index however each is cut into segments."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from doastream.clients.files.geometry import Pose
from doastream.clients.files.recording import Recording, Segment, Segments
from doastream.clients.files.samples import side_by_side

MOST_OPEN_FILES = 96  # Two segments may be in hand, and macOS allows 256. Further files are opened for each read.


def join_channels(parts: Sequence[Recording]) -> Recording:
    """Return the recording whose channels are those of the parts: in this order, unless each states its place."""
    if len({part.first_element for part in parts} - {None}) == len(parts):
        parts = sorted(parts, key=lambda part: part.first_element or 0)
    first, last = parts[0], parts[-1]
    notes = [f"each file: {note}" for note in first.notes if all(note in part.notes for part in parts)]
    notes += [f"{part.name}: {note}" for part in parts for note in part.notes if f"each file: {note}" not in notes]
    name, form = f"{first.name} to {last.name}", f"{len(parts)} files side by side, each {first.form}"
    if empty := [part.name for part in parts if not part.snapshots]:
        raise ValueError("; ".join([f"{empty[0]} holds no snapshot to use", *notes]))
    snapshots = sum(abreast[0].samples.snapshots for abreast in _abreast(parts))
    if not snapshots:
        raise ValueError(f"{name} are not channels of one capture: no sample index is in all of them")
    shortest, most = min(parts, key=lambda part: part.snapshots), max(part.snapshots for part in parts)
    if snapshots < shortest.snapshots:
        notes.append(f"snapshots that are not in every file, and are left out: up to {most - snapshots:,} of a file")
    elif snapshots < most:
        notes.append(f"truncated: {shortest.name} has only {snapshots:,} snapshots, so all are cut to that")
    if len({part.first.sample_index for part in parts}) > 1:
        notes.append("the files begin at different sample indices, and are aligned by them")
    if len({segment.time_ns for segment in next(_abreast(parts))}) > 1:
        notes.append("the files state different start times; bearings need channels that were sampled together")
    positions_m = first.positions_m  # A file may list the whole array, or only its own channels.
    if len(positions_m) != sum(part.elements for part in parts):
        positions_m = [position for part in parts for position in part.positions_m]
    return Recording(name, form, Segments(partial(_joined, parts), snapshots), notes, positions_m)


def _joined(parts: Sequence[Recording]) -> Iterator[Segment]:
    for abreast in _abreast(parts):
        yield replace(
            abreast[0],
            samples=side_by_side([each.samples for each in abreast], MOST_OPEN_FILES),
            time_ns=next((each.time_ns for each in abreast if each.time_ns is not None), None),
            sample_rate_hz=max(each.sample_rate_hz or 0 for each in abreast) or None,
            center_frequency_hz=max(each.center_frequency_hz or 0 for each in abreast) or None,
            end=any(each.end for each in abreast),
            pose=next((each.pose for each in abreast if each.pose != Pose()), Pose()),
            clipped=any(each.clipped for each in abreast),
        )


def _abreast(parts: Sequence[Recording]) -> Iterator[list[Segment]]:
    """Yield each stretch that all the parts hold without a break, as a segment of each."""
    walks = [_with_runs(part) for part in parts]
    heads = [next(walk) for walk in walks]
    run, start = 0, 0
    while True:
        run, start = max((run, start), *((each_run, each.sample_index) for each_run, each in heads))
        passed = [place for place, (each_run, each) in enumerate(heads) if (each_run, each.stop_index) <= (run, start)]
        for place in passed:
            if (head := next(walks[place], None)) is None:
                return
            heads[place] = head
        if not passed:
            stop = min(each.stop_index for _, each in heads)
            abreast = [each.between(start, stop) for _, each in heads]
            _require_one_tuning(parts, abreast)
            yield abreast
            start = stop


def _with_runs(part: Recording) -> Iterator[tuple[int, Segment]]:
    """Give each segment the number of restarts before it, so that its place always lies after the one before."""
    run = stop = 0
    for segment in part.segments:
        if segment.samples.snapshots:
            run, stop = run + (segment.sample_index < stop), segment.stop_index
            yield run, segment


def _require_one_tuning(parts: Sequence[Recording], abreast: Sequence[Segment]) -> None:
    for what, values_hz in (
        ("rates", [each.sample_rate_hz for each in abreast]),
        ("frequencies", [each.center_frequency_hz for each in abreast]),
    ):
        stated = {value_hz: part.name for value_hz, part in zip(values_hz, parts, strict=True) if value_hz}
        if len(stated) > 1:
            (one_hz, one), (other_hz, other), *_ = stated.items()
            raise ValueError(
                f"{one} and {other} are not channels of one capture: "
                f"at snapshot {abreast[0].sample_index:,} their {what} are {one_hz:.12g} and {other_hz:.12g} Hz"
            )
