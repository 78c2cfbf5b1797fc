"""Samples with no header, as GNU Radio's File Sink, UHD, rtl_sdr and hackrf_transfer write them."""

from dataclasses import replace
from pathlib import Path

from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording, Segment, cut_short
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import TYPE_NAMES, SampleType
from doastream.clients.files.samples import interleaved, stored


def read_bare(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    """Among several files each is one channel, unless --layout says that each holds them all."""
    elements = options.elements if alone or options.layout else 1
    if options.dtype is None or elements is None:
        asks = {"--elements, the number of channels": elements, f"--dtype: {TYPE_NAMES}": options.dtype}
        missing = ", and ".join(ask for ask, given in asks.items() if given is None)
        raise ValueError(f"bare samples do not describe themselves; give {missing}")
    kind, region = SampleType.named(options.dtype), Region.of_file(path)
    snapshots, spare_bytes = divmod(region.size, elements * kind.size)
    if options.layout == "channel-major":
        if spare_bytes or not snapshots:
            raise ValueError(
                f"its {region.size:,} bytes are not {elements} equal channels of {kind}; check --elements and --dtype. "
                "A truncated channel-major file does not show where its channels begin"
            )
        samples = replace(stored(region, kind.size, kind.decode, elements, snapshots), full_scale=kind.full_scale)
    else:
        samples = interleaved(region, kind, elements)
    form = f"bare {kind}" + (f", {options.layout or 'interleaved'}" if elements > 1 else "")
    notes = [f"{note} (or --elements or --dtype is wrong)" for note in cut_short(spare_bytes)]
    return [Recording(path.name, form, [Segment(samples)], notes)]
