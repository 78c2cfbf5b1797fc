"""The settings as they are stored, and how the changes made over HTTP meet a configuration that has been edited."""

import itertools
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from doastream.service.messages.rejection import first_problem
from doastream.service.pipeline.settings import PipelineSettings, StreamSettings, displaced_by


class Loss(BaseModel):
    """An earlier file was unreadable, and nobody knows which streams it changed."""

    set_aside_as: str
    confirmed: frozenset[str] = frozenset()  # The streams whose settings someone has looked at since.


class SavedSettings(BaseModel):
    v: Literal[1]
    configured: PipelineSettings  # From flags, variables and the file, at the time.
    current: PipelineSettings
    loss: Loss | None = None

    def merged_into(self, configured: PipelineSettings) -> tuple[PipelineSettings, list[str]]:
        """Keep each change made over HTTP, unless that field has been configured anew since: the last word wins.

        Also return a note on each change that had to go because it conflicts with another field.
        """
        if configured == self.configured:
            return self.current, []
        merged, notes = configured, []
        for stream, current in self.current.streams.items():
            then, now = dict(self.configured.for_stream(stream)), dict(configured.for_stream(stream))
            patch = {name: value for name, value in current if value != then[name] and now[name] == then[name]}
            void = displaced_by({name: value for name, value in now.items() if value != then[name]})
            patch = {name: value for name, value in patch.items() if name not in void}
            if problem := _problem(base := configured.for_stream(stream), patch):
                kept = _largest_part_that_fits(base, patch)
                dropped = ", ".join(name for name in patch if name not in kept)
                notes.append(f"{stream}: the {dropped} set over HTTP gave way to the new configuration ({problem})")
                patch = kept
            merged = merged.changed(stream, patch) if patch else merged
        return merged.model_copy(update={"number": self.current.number + 1}), notes


def _problem(base: StreamSettings, patch: dict[str, Any]) -> str | None:
    try:
        base.patched(patch)
    except ValidationError as error:
        return first_problem(error)
    return None


def _largest_part_that_fits(base: StreamSettings, patch: dict[str, Any]) -> dict[str, Any]:
    """Few fields constrain each other, so the search ends after leaving out one or two."""
    parts = (dict(part) for size in reversed(range(len(patch))) for part in itertools.combinations(patch.items(), size))
    return next(part for part in parts if not _problem(base, part))
