"""Files from GNU Radio's File Meta Sink: segments, each with a header before it or in NAME.hdr."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from doastream.clients.files.options import FileOptions
from doastream.clients.files.readers import pmt
from doastream.clients.files.recording import Recording, Segment, cut_short
from doastream.clients.files.region import Region
from doastream.clients.files.sample_types import SampleType
from doastream.clients.files.samples import interleaved
from doastream.clients.files.timeline import TIME_ROUNDING_NS, Timeline, positive

_FIXED_BYTES = 149
_DEFAULT_SEGMENT_ITEMS = 1_000_000
_MAX_HEADER_BYTES = 16 << 20
# A dictionary's first entry, whose key may be any of the fixed ones.
_OPENING = re.compile(rb"[\x07\x09]\x07\x02\x00[\x04-\x07](strt|bytes|cplx|type|size|rx_time|rx_rate|version)")
_COMPONENTS = {0: "i1", 1: "<i2", 2: "<i4", 3: "<i4", 5: "<f4", 6: "<f8"}


def _detached_header(path: Path) -> Path:
    return path.with_name(path.name + ".hdr")


def is_gnuradio_meta(path: Path) -> bool:
    """Tell by the header, because the sink gives its files no suffix of their own."""
    headers = _detached_header(path) if _detached_header(path).is_file() else path
    return _starts_with_header(Region.of_file(headers))


def read_gnuradio_meta(path: Path, options: FileOptions, alone: bool) -> list[Recording]:
    segments, notes, timeline, frequency_hz = [], list[str](), Timeline(), None
    # Only a radio's own stamp shows an overflow. Without one the sink repeats the last header's time if a tag
    # ended that segment, and advances it if its size did; so after any tag its times run late.
    echoes_ns: list[int] = []
    headed = list(_headed_regions(path, notes))
    relative_rate = _relative_rate([header for header, _ in headed], options.sample_rate_hz)
    if relative_rate != 1:
        notes.append(f"its rate is taken from its times, which show a Relative Rate of {relative_rate:g}")
    for header, region in headed:
        kind, elements = _item(header)
        rate_hz = positive(header.get("rx_rate"))
        timeline.set_rate(rate_hz if relative_rate == 1 else positive(_rounded((rate_hz or 0) * relative_rate)))
        frequency_hz = positive(header.get("rx_freq")) or frequency_hz
        samples = interleaved(region, kind, elements)
        if (device_ns := pmt.time_ns(header.get("rx_time"))) is not None:
            if all(abs(device_ns - echo_ns) > TIME_ROUNDING_NS for echo_ns in echoes_ns):
                timeline.stamp(device_ns)
            echoes_ns = [device_ns, device_ns + timeline.duration_ns(samples.snapshots)]
        segments.append(
            Segment(samples, timeline.sample_index, timeline.time_ns, timeline.sample_rate_hz, frequency_hz)
        )
        timeline.sample_index += samples.snapshots
    if not segments:
        raise ValueError("it is truncated inside its first header")
    return [Recording(path.name, f"GNU Radio meta file, {kind}", segments, notes)]


def _relative_rate(headers: list[dict[str, Any]], given_hz: float | None) -> float:
    """Return the sink's Relative Rate, if its headers' rate lacks it, and else 1.

    The sink scales a rate that comes in a tag, but not the one that it was made with. It advances the time by the
    scaled rate in either case, after each segment of full size.
    """
    # A tag moves its key to the front of the header, so a rate that none has set still stands beside the version.
    if not headers or any(list(header)[-2:] != ["rx_rate", "version"] for header in headers):
        return 1
    stated_hz, full_bytes = positive(headers[0]["rx_rate"]), max(header["bytes"] for header in headers)
    times_s = [header.get("rx_time") for header in headers]
    implied_hz = [
        full_bytes // header["size"] / step_s
        for header, (earlier, later) in zip(headers, pairwise(times_s), strict=False)
        if header["bytes"] == full_bytes > 0 and (step_s := _seconds_between(earlier, later)) > 0
    ]
    if not stated_hz or not implied_hz or any(_agree(rate_hz, stated_hz) for rate_hz in implied_hz):
        return 1
    fastest_hz = _rounded(max(implied_hz))  # An overflow only lengthens a step.
    steps = sum(_agree(rate_hz, fastest_hz) for rate_hz in implied_hz)
    if given_hz:
        return fastest_hz / stated_hz if _agree(given_hz, fastest_hz) else 1
    if steps == len(implied_hz) and times_s[0] == (0, 0.0):  # The sink's own clock, which no radio has set.
        return fastest_hz / stated_hz
    if steps > 1 or full_bytes == _DEFAULT_SEGMENT_ITEMS * headers[0]["size"]:
        raise ValueError(
            f"its times advance at {fastest_hz:.9g} S/s, but it states {stated_hz:.9g}; give --sample-rate the first "
            "if the sink had a Relative Rate, or the second if these are bursts"
        )
    return 1


def _seconds_between(earlier: Any, later: Any) -> float:
    """Return the step between two `rx_time` tags, to a precision that whole nanoseconds would lose."""
    if pmt.time_ns(earlier) is None or pmt.time_ns(later) is None:
        return 0
    return float(later[0] - earlier[0] + (later[1] - earlier[1]))


def _agree(one_hz: float, other_hz: float) -> bool:
    return math.isclose(one_hz, other_hz, rel_tol=1e-6)


def _rounded(rate_hz: float) -> float:
    """Drop the rounding errors of the times that a rate was found from."""
    return float(f"{rate_hz:.10g}")


def _item(header: dict[str, Any]) -> tuple[SampleType, int]:
    if not header.get("cplx"):
        raise ValueError("its samples are real, and bearings need complex IQ; set the sink's type to complex")
    if header["type"] not in _COMPONENTS:
        raise ValueError(f"its samples have GNU Radio's type {header['type']}, which is not supported")
    kind = SampleType(np.dtype(_COMPONENTS[header["type"]]))
    if header["size"] < kind.size or header["size"] % kind.size:
        raise ValueError(f"it is damaged: items of {header['size']} bytes cannot hold {kind} samples")
    return kind, header["size"] // kind.size


def _headed_regions(path: Path, notes: list[str]) -> Iterator[tuple[dict[str, Any], Region]]:
    """Yield each header, merged with its extras, and the samples that it describes."""
    attached = not _detached_header(path).is_file()
    data = Region.of_file(path)
    headers = data if attached else Region.of_file(_detached_header(path))
    while headers.size >= _FIXED_BYTES:
        header = pmt.PmtReader(headers.part(0, _FIXED_BYTES).read()).dictionary()
        sizes = [header.get(key) for key in ("strt", "bytes", "size", "type")]
        if not all(isinstance(size, int) and size >= 0 for size in sizes) or not (
            _FIXED_BYTES <= header["strt"] <= _MAX_HEADER_BYTES and header["size"]
        ):
            raise ValueError(f"it is damaged: the header at byte {headers.offset:,} is not a File Meta Sink's")
        if header["strt"] > headers.size:
            break
        extras = headers.part(_FIXED_BYTES, header["strt"] - _FIXED_BYTES).read()
        headers = headers.part(header["strt"])
        data = headers if attached else data
        region = data.part(0, header["bytes"])
        if not header["bytes"] and data.size and not _starts_with_header(headers):
            region = data
            notes += [
                "its flowgraph did not close it, so it is read to the end",
                *cut_short(data.size % header["size"]),
            ]
        elif region.size < header["bytes"]:
            notes.append(f"truncated: its last segment lacks {header['bytes'] - region.size:,} bytes")
        yield (pmt.PmtReader(extras).dictionary() if extras else {}) | header, region
        data = data.part(region.size)
        headers = data if attached else headers
    if data.size:
        notes.append(f"truncated: its last {data.size:,} bytes have no whole header, and are left out")


def _starts_with_header(region: Region) -> bool:
    return _OPENING.match(region.part(0, 16).read()) is not None
