"""Where the references come from: one recording each, or a running service, one after another."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from doastream.clients.calibration.listening import Heard, hop_for, listen, live_blocks
from doastream.clients.cli.display.tables import with_progress
from doastream.clients.files.formats import open_recordings
from doastream.clients.files.options import FileOptions
from doastream.clients.files.recording import Recording
from doastream.clients.transport.http import request, stream_settings
from doastream.clients.transport.raw_feed import TappedStream, find_tap
from doastream.dsp.description import DESCRIPTION
from doastream.service.pipeline.settings import PipelineSettings, StreamSettings, displaced_by
from doastream.service.pipeline.settings.calibration import Calibration

INJECTED = "the injected signal"


def from_recordings(
    files: Sequence[Path],
    reading: FileOptions,
    references: Sequence[str],
    settings: StreamSettings,
    subband: str | None,
) -> Iterator[Heard]:
    recordings = open_recordings(files, reading) if len(references) == 1 else _in_order(files, reading, references)
    if len(recordings) != len(references):
        raise ValueError(
            f"each reference needs one recording, in the order of the flags with --injected first; "
            f"got {len(references)} references and {len(recordings)} recordings"
        )
    for recording, reference in zip(recordings, references, strict=True):
        print(f"{recording.summary}\n{recording.name}: taken as {reference}", file=sys.stderr)
        blocks = with_progress(recording.blocks(), recording.snapshots)
        yield listen(recording.name, blocks, settings, subband, hop_for(recording))


def _in_order(files: Sequence[Path], reading: FileOptions, references: Sequence[str]) -> list[Recording]:
    """Open each file alone, since files that are opened together are sorted as if they were channels."""
    recordings: dict[tuple[Path, str], Recording] = {}  # A pattern such as `left.*` names one recording twice.
    for file in files:
        held = open_recordings([file], reading)
        # Sources in the wrong order fail to fit their angles, but nothing shows which was the injected signal.
        if len(held) > 1 and INJECTED in references:
            raise ValueError(f"{file} holds several recordings in an order of its own; unpack it, and name each")
        recordings |= {(file.parent.resolve(), recording.name): recording for recording in held}
    return list(recordings.values())


class LiveStream:
    """One stream of a running service, with the settings that it has there."""

    def __init__(self, http: str, stream: str | None, keys: Path | None) -> None:
        self._http, self._keys = http, keys
        _, self.stream = find_tap(http, stream)
        self.settings = stream_settings(http, self.stream)

    def settings_with(self, flags: Mapping[str, Any]) -> StreamSettings:
        """Return its settings under these flags, which may name files."""
        displaced = displaced_by(flags)
        kept = {name: value for name, value in self.settings if value is not None and name not in displaced}
        return PipelineSettings.from_tables({**kept, **flags}, {}).defaults

    def hear(
        self, references: Sequence[str], settings: StreamSettings, subband: str | None, seconds: float
    ) -> Iterator[Heard]:
        for reference in references:
            if len(references) > 1:
                print(f"Switch on {reference} alone, then press Enter.", file=sys.stderr, flush=True)
                if not sys.stdin.readline():
                    raise ValueError("several live references need someone to press Enter; else record each of them")
            print(f"Listening to {reference} on stream {self.stream}.", file=sys.stderr, flush=True)
            with closing(TappedStream(self._http, self.stream, self._keys)) as tapped:
                heard = listen(reference, live_blocks(tapped, seconds), settings, subband)
            yield heard

    def load(self, calibration: Calibration, settings: StreamSettings) -> None:
        """Apply a calibration, together with the array that it was made for."""
        changes = settings.model_dump(include={*DESCRIPTION, "heading_deg", "tilt_deg"}, exclude_none=True)
        if all(value == getattr(self.settings, name) for name, value in changes.items()):
            changes = {}
        changes["calibration"] = calibration.model_dump(mode="json")
        request("PATCH", self._http, f"/v1/streams/{self.stream}/settings", json=changes)
