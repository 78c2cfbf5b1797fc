"""What the worker keeps across restarts: each stream's coupling, and the settings that were changed over HTTP."""

import fcntl
import logging
import os
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from doastream.service.messages.rejection import first_problem
from doastream.service.pipeline.saved_coupling import SavedCoupling
from doastream.service.pipeline.settings import PipelineSettings, parent_stream

log = logging.getLogger(__name__)

Saved = TypeVar("Saved", bound=BaseModel)

SETTINGS_FILE = "settings.json"


class SavedSettings(BaseModel):
    v: Literal[1]
    configured: PipelineSettings  # From flags, variables and the file, at the time.
    current: PipelineSettings

    def merged_into(self, configured: PipelineSettings) -> PipelineSettings:
        """Keep each change made over HTTP, unless that field has been configured anew since: the last word wins."""
        if configured == self.configured:
            return self.current
        merged = configured
        for stream, current in self.current.streams.items():
            then, now = dict(self.configured.for_stream(stream)), dict(configured.for_stream(stream))
            patch = {name: value for name, value in current if value != then[name] and now[name] == then[name]}
            if (now["spacing"], now["spacing_m"]) != (then["spacing"], then["spacing_m"]):
                patch = {name: value for name, value in patch.items() if name not in ("spacing", "spacing_m")}
            try:
                merged = merged.changed(stream, patch) if patch else merged
            except ValidationError as error:
                log.warning("Dropped the changes made to %s over HTTP: %s", stream, first_problem(error))
        return merged.model_copy(update={"number": self.current.number + 1})


class StateFolder:
    """Files are written by one thread, in order, so that a slow or full disk delays no estimate."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._disk = ThreadPoolExecutor(1)
        self._lock: int | None = None
        self._last_job: Future[None] | None = None
        self._set_aside: deque[str] = deque(maxlen=10)
        self._unwritable: str | None = None

    @property
    def problems(self) -> list[str]:
        return [*self._set_aside, *filter(None, [self._unwritable])]

    @property
    def busy(self) -> bool:
        return bool(self._last_job and not self._last_job.done())

    def claim(self) -> None:
        """Hold the folder until `close`, or two workers would overwrite each other's files."""
        if not self.folder:
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self.folder, os.O_RDONLY)
        except OSError as error:
            self._cannot_write(error)
            return
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(f"another service saves its state in {self.folder}: give each its own --state-dir") from None
        except OSError as error:
            log.warning("Cannot lock %s (%s), so make sure that no other service uses it", self.folder, error.strerror)

    def load_settings(self, configured: PipelineSettings) -> PipelineSettings:
        saved = self._read(SETTINGS_FILE, SavedSettings)
        current = saved.merged_into(configured) if saved else configured
        if saved and saved.configured != configured:
            self.save_settings(configured, current)
        if changed := [name for name, own in current.streams.items() if own != configured.for_stream(name)]:
            log.info("Restored the settings that were changed over HTTP for: %s", ", ".join(changed))
        return current

    def save_settings(self, configured: PipelineSettings, current: PipelineSettings) -> None:
        """Wait for the disk, so that a change which has been confirmed survives a crash."""
        self._disk.submit(
            self._write, SETTINGS_FILE, SavedSettings(v=1, configured=configured, current=current)
        ).result()

    def load_coupling(self, stream: str) -> SavedCoupling | None:
        return self._read(f"coupling/{stream}.json", SavedCoupling)

    def save_coupling(self, stream: str, coupling: SavedCoupling) -> None:
        self._last_job = self._disk.submit(self._write, f"coupling/{stream}.json", coupling)

    def remove_coupling(self, stream: str) -> bool:
        """Remove a stream's file and those of its sub-bands. Return whether there were any."""
        return self._disk.submit(self._remove, stream).result()

    def close(self) -> None:
        self._disk.shutdown()
        if self._lock is not None:
            os.close(self._lock)

    def _read(self, name: str, model: type[Saved]) -> Saved | None:
        if not self.folder:
            return None
        path = self.folder / name
        try:
            try:
                return model.model_validate_json(path.read_bytes())
            except ValidationError as error:
                aside = path.rename(f"{path}.unreadable-{time.time_ns()}")
                problem = f"{path} was unreadable ({first_problem(error)}), and is set aside as {aside.name}"
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            problem = f"cannot read {path}: {error.strerror}"
        self._set_aside.append(problem)
        log.warning("%s", problem)
        return None

    def _write(self, name: str, content: BaseModel) -> None:
        if not self.folder:
            return
        path = self.folder / name
        draft = path.with_name(f"{path.name}.part")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(content.model_dump_json().encode())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
            self._unwritable = None
        except OSError as error:
            self._cannot_write(error)

    def _remove(self, stream: str) -> bool:
        paths = []
        try:
            every = self.folder.glob("coupling/*.json") if self.folder else ()
            for path in (paths := [path for path in every if parent_stream(path.stem) == stream]):
                path.unlink()
        except OSError as error:
            self._cannot_write(error)
        return bool(paths)

    def _cannot_write(self, error: OSError) -> None:
        self._unwritable = f"cannot save to {self.folder}: {error.strerror}; make room, or choose another --state-dir"
        log.warning("%s", self._unwritable)
