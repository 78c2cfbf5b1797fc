"""Samples with no header, as GNU Radio's File Sink, UHD, rtl_sdr and hackrf_transfer write them."""

from dataclasses import replace
from pathlib import Path

from doastream.clients.files.channel_major import sign_of_a_cut
from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording, Segment, cut_short
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import TYPE_NAMES, SampleType
from doastream.clients.files.samples import interleaved, stored

PAGE_BYTES = 4096  # A crash or a full disk leaves whole pages, and a weak or repeating signal may not show the cut.


def read_bare(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    """Among several files each is one channel, unless --layout says that each holds them all."""
    elements = options.elements if alone or options.layout else 1
    if options.dtype is None or elements is None:
        asks = {"--elements, the number of channels": elements, f"--dtype: {TYPE_NAMES}": options.dtype}
        missing = ", and ".join(ask for ask, given in asks.items() if given is None)
        raise ValueError(f"bare samples do not describe themselves; give {missing}")
    kind, region = SampleType.named(options.dtype), Region.of_file(path)
    if options.layout == "channel-major":
        return [_channel_major(path, kind, elements, options.snapshots)]
    form = f"bare {kind}" + ", interleaved" * (elements > 1)
    notes = [f"{note} (or --elements or --dtype is wrong)" for note in cut_short(region.size % (elements * kind.size))]
    return [Recording(path.name, form, [Segment(interleaved(region, kind, elements))], notes)]


def _channel_major(path: Path, kind: SampleType, elements: int, promised: int | None) -> Recording:
    region = Region.of_file(path)
    snapshots, spare_bytes = divmod(region.size, elements * kind.size)
    cure = "If it is truncated, give --snapshots, the number that each channel was to hold"
    if promised is None:
        if spare_bytes or not snapshots:
            raise ValueError(
                f"its {region.size:,} bytes are not {elements} equal channels of {kind}, as channel-major samples are; "
                f"check --elements and --dtype. {cure}"
            )
        if sign := sign_of_a_cut(interleaved(region, kind, 1), elements):
            raise ValueError(f"it is not {elements} channel-major channels of {snapshots:,} samples: {sign}. {cure}")
    elif region.size > promised * elements * kind.size:
        raise ValueError(f"it holds more than {elements} channels of {promised:,} samples; check --snapshots")
    samples = stored(region, kind.size, kind.decode, elements, stretch=promised or snapshots)
    notes = []
    if promised is None and not region.size % PAGE_BYTES:
        notes.append("only its size says where its channel-major channels begin; --snapshots rules out a cut")
    if promised and samples.snapshots < promised:
        notes.append(f"truncated: {samples.snapshots:,} of its {promised:,} snapshots reach its last channel")
    segment = Segment(replace(samples, full_scale=kind.full_scale))
    return Recording(path.name, f"bare {kind}, channel-major", [segment], notes)
