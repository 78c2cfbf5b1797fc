"""Writes blocks as SigMF, keeping their gaps, times, tuning and array."""

import json
import logging
import os
from contextlib import ExitStack
from datetime import timedelta
from io import FileIO
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from doastream.clients.files.sigmf.metadata import UNIX_EPOCH
from doastream.clients.files.sigmf.reader import DATA, META
from doastream.clients.files.timeline import TIME_ROUNDING_NS
from doastream.clients.transport.describing import Describer
from doastream.service.durable import append_whole, sync
from doastream.service.messages.block import Block, BlockHeader
from doastream.service.messages.header import Layout, version_for
from doastream.service.pipeline.continuity import Continuity, Step, Tuning

# About 100,000 captures: far below what the reader takes, and few enough for any SigMF tool to load at once.
MOST_METADATA_BYTES = 16 << 20
_NO_LAYOUT = Layout()
_TAIL = b"\n]}\n"

log = logging.getLogger(__name__)


class SigmfWriter:
    """The files are a valid recording after every block, so a crash or a full disk loses nothing that was written.

    SigMF has one type, rate and array for a recording, so a change of these begins NAME-2, NAME-3 and so on.
    So does metadata that has grown to its limit.
    """

    def __init__(self, name: Path) -> None:
        self._base = name.with_suffix("") if name.suffix in (META, DATA, ".sigmf") else name
        if name.is_dir() or not name.parent.is_dir():
            raise ValueError(f"{name} is not a file's name in a folder that exists")
        if _is_taken(str(self._base)):
            raise ValueError(f"a recording called {self._base} exists, and is never overwritten; choose another name")
        self.written: list[Path] = []
        self.snapshots = 0
        self.describer: Describer | None = None  # Adds what the service's settings say of the array.
        self._files = ExitStack()
        self._continuity = Continuity()  # The service's own, so that a replay is cut and timed as the stream was.
        self._fixed: object = None  # All that holds for a whole recording.
        self._capture = Continuity()  # What a reader of the file would take to come next.
        self._converter: tuple[float | None, bool] = (None, False)  # Its full scale, and whether it overloaded.
        self._in_file = self._next_index = 0
        self._ended = False

    @property
    def snapshots_lost(self) -> int:
        return self._continuity.counters().snapshots_lost

    def close(self) -> None:
        """Wait until the recording is on the disk."""
        self._files.close()

    def write(self, block: Block) -> None:
        header = block.header
        step, tuning = self._continuity.inspect(header)
        self._continuity.accept(header, block.snapshots, step, tuning)
        if block.snapshots:
            tuning = self._described(tuning)
            array = tuning.layout and replace(tuning.layout, heading_deg=None, tilt_deg=None)
            fixed = (header.dtype, tuning.elements, tuning.sample_rate_hz, tuning.spacing_m, array or _NO_LAYOUT)
            if fixed != self._fixed or self._meta.tell() > MOST_METADATA_BYTES:
                self._fixed = fixed
                self._begin_recording(block, tuning)
            time_ns = self._continuity.time_ns(header.sample_index)
            if self._ended or not self._in_file or not self._continues(header, tuning, time_ns):
                self._begin_capture(header, tuning, time_ns)
            append_whole(self._data, block.samples.data.cast("B"))
            if not self._in_file:
                self.written.append(Path(self._meta.name))
            self._in_file += block.snapshots
            self.snapshots += block.snapshots
            self._next_index, self._ended = header.sample_index + block.snapshots, False
        self._ended |= header.end

    def _described(self, tuning: Tuning) -> Tuning:
        try:
            return self.describer.tuning(tuning) if self.describer else tuning
        except ValueError as error:  # The samples are worth keeping, all the more if the service refuses them.
            log.warning("The recording leaves out the array of the stream's settings: %s.", error)
            self.describer = None
            return tuning

    def _continues(self, header: BlockHeader, tuning: Tuning, time_ns: int | None) -> bool:
        """Return whether the current capture already says all that there is to say of this block."""
        stated = (header.sample_index, tuning, (header.full_scale, header.clipped))
        if stated != (self._next_index, self._capture.tuning, self._converter):
            return False
        implied_ns = self._capture.time_ns(header.sample_index)
        if time_ns is None or implied_ns is None:
            return time_ns == implied_ns
        return abs(time_ns - implied_ns) <= TIME_ROUNDING_NS

    def _begin_recording(self, block: Block, tuning: Tuning) -> None:
        self.close()
        names = (f"{self._base}-{number}" if number > 1 else str(self._base) for number in count(len(self.written) + 1))
        name = next(name for name in names if not _is_taken(name))
        data, meta = Path(name + DATA), Path(name + META)
        self._in_file = 0
        self._data, self._meta = self._create(data), self._create(meta)
        layout, placed = tuning.layout or _NO_LAYOUT, bool(_spatial_fields(tuning, first=True))
        extensions = {"doastream": "1.0.0"} | ({"spatial": "1.1.0"} if placed else {})
        whole = _json(
            {
                "core:version": "1.2.5",
                "core:datatype": block.header.dtype,
                "core:num_channels": tuning.elements,
                "core:sample_rate": tuning.sample_rate_hz,
                "core:recorder": "doastream",
                "core:extensions": [
                    {"name": name, "version": version, "optional": True} for name, version in extensions.items()
                ],
                "spatial:num_elements": tuning.elements if placed else None,
                "spatial:channel_index": 0 if placed else None,
                "doastream:v": version_for(tuning.layout),
                "doastream:stream": block.stream,
                "doastream:spacing_m": tuning.spacing_m,
                "doastream:positions_wavelengths": layout.positions_wavelengths,
                "doastream:polarisations": layout.polarisations,
                "doastream:calibrated": layout.calibrated or None,
                "doastream:raw": True,  # No calibration, channel map or gate has touched the samples.
            }
        )
        append_whole(self._meta, b'{"global": %s,\n"annotations": [],\n"captures": [%s' % (whole, _TAIL))

    def _create(self, path: Path) -> FileIO:
        file = self._files.enter_context(path.open("xb", buffering=0))
        self._files.callback(self._settle, path)
        return file

    def _settle(self, path: Path) -> None:
        if self._in_file:
            sync(path, path.parent)
        else:  # No reader opens a recording without samples, and it would stand in the way of the next try.
            path.unlink()

    def _begin_capture(self, header: BlockHeader, tuning: Tuning, time_ns: int | None) -> None:
        entry = (b",\n" if self._in_file else b"\n") + _json(
            {
                "core:sample_start": self._in_file,
                "core:global_index": header.sample_index,
                "core:frequency": tuning.center_frequency_hz,
                "core:datetime": None if time_ns is None else _datetime(time_ns),
                "doastream:follows_end": self._ended or None,
                "doastream:full_scale": header.full_scale,
                "doastream:clipped": header.clipped or None,
                **_spatial_fields(tuning, first=not self._in_file),
            }
        )
        # The room is claimed first, so that a full disk leaves valid JSON.
        append_whole(self._meta, b" " * len(entry))
        self._meta.seek(-len(entry) - len(_TAIL), os.SEEK_CUR)
        self._meta.write(entry + _TAIL)
        self._capture.accept(replace(header, time_ns=time_ns), 0, Step.RESTART, tuning)
        self._converter = (header.full_scale, header.clipped)


def _spatial_fields(tuning: Tuning, first: bool) -> dict[str, Any]:
    """Return a capture's fields of the spatial extension. Only the first lists the elements, which never move."""
    layout, fields = tuning.layout or _NO_LAYOUT, dict[str, Any]()
    if first and (layout.positions_m or tuning.spacing_m):
        line = [(0.0, element * (tuning.spacing_m or 0), 0.0) for element in range(tuning.elements)]
        fields["spatial:element_geometry"] = [{"point": point} for point in layout.positions_m or line]
    bearing = {"azimuth": layout.heading_deg, "elevation": layout.tilt_deg}
    if bearing := {name: angle_deg for name, angle_deg in bearing.items() if angle_deg is not None}:
        fields["spatial:aperture_bearing"] = bearing
    return fields


def _is_taken(name: str) -> bool:
    return Path(name + META).exists() or Path(name + DATA).exists()


def _json(fields: dict[str, Any]) -> bytes:
    return json.dumps({key: value for key, value in fields.items() if value is not None}).encode()


def _datetime(time_ns: int) -> str:
    seconds, nanoseconds = divmod(time_ns, 10**9)
    return f"{UNIX_EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}.{nanoseconds:09d}Z"
