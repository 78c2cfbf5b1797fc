"""What the worker keeps across restarts: each stream's coupling, and the settings that were changed over HTTP."""

import contextlib
import fcntl
import logging
import os
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from doastream.service.durable import replace_file, sync
from doastream.service.messages.rejection import first_problem
from doastream.service.pipeline.follower.saved_coupling import SavedCoupling
from doastream.service.pipeline.settings import PipelineSettings, parent_stream
from doastream.service.worker.saved_settings import Loss, SavedSettings

log = logging.getLogger(__name__)

Saved = TypeVar("Saved", bound=BaseModel)

SETTINGS_FILE = "settings.json"
SET_ASIDE = ".unreadable-"


class StateFolder:
    """Couplings are written by one thread, in order, so that a slow or full disk delays no estimate.

    A change that a user asked for reaches the disk before its method returns, or raises OSError.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._disk = ThreadPoolExecutor(1)
        self._lock: int | None = None
        self._last_job: Future[None] | None = None
        self._notes: deque[str] = deque(maxlen=10)
        self._unwritable: dict[str, str] = {}  # By file, until that same file has been written.
        self._owed: dict[str, SavedCoupling] = {}  # By stream: the couplings whose saving failed.
        self._loss: Loss | None = None

    @property
    def problems(self) -> list[str]:
        problems = [*self._notes, *dict.fromkeys(self._unwritable.copy().values())]
        if self.folder and self._loss:
            problems.append(
                f"The settings in {self.folder / self._loss.set_aside_as} were unreadable, so each stream is flagged "
                "settings_lost until you check its settings and PATCH them, if only with {}. To confirm all streams, "
                "remove that file and restart"
            )
        return problems

    @property
    def busy(self) -> bool:
        return bool(self._last_job and not self._last_job.done())

    def doubts(self, stream: str) -> bool:
        """Tell whether this stream may have had settings that were lost."""
        return self._loss is not None and parent_stream(stream) not in self._loss.confirmed

    def claim(self) -> None:
        """Hold the folder until `close`, or two workers would overwrite each other's files."""
        if not self.folder:
            return
        with contextlib.suppress(OSError), self._writing(""):
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self.folder, os.O_RDONLY)
        if self._lock is None:
            return
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(f"another service saves its state in {self.folder}: give each its own --state-dir") from None
        except OSError as error:
            log.warning("Cannot lock %s (%s), so make sure that no other service uses it", self.folder, error.strerror)

    def load_settings(self, configured: PipelineSettings) -> PipelineSettings:
        saved = self._read(SETTINGS_FILE, SavedSettings)
        self._loss = self._find_loss(saved)
        if not saved:
            return configured
        current, notes = saved.merged_into(configured)
        for note in notes:
            self._note(note)
        if saved.configured != configured:
            with contextlib.suppress(OSError):  # The old file still holds every change, and the next start merges it.
                self.save_settings(configured, current)
        if changed := [name for name, own in current.streams.items() if own != configured.for_stream(name)]:
            log.info("Restored the settings that were changed over HTTP for: %s", ", ".join(changed))
        return current

    def save_settings(self, configured: PipelineSettings, current: PipelineSettings, confirmed: str = "") -> None:
        """Store the settings and, if a stream is named, that someone has confirmed its own."""
        loss = self._loss
        if self.folder and loss and loss.set_aside_as == SETTINGS_FILE:  # The unreadable file is still in the way.
            with self._writing(SETTINGS_FILE):
                loss = self._loss = Loss(set_aside_as=_set_aside(self.folder / SETTINGS_FILE).name)
        if loss and confirmed:
            loss = Loss(set_aside_as=loss.set_aside_as, confirmed=loss.confirmed | {confirmed})
        self._write(SETTINGS_FILE, SavedSettings(v=1, configured=configured, current=current, loss=loss))
        self._loss = loss

    def load_coupling(self, stream: str) -> SavedCoupling | None:
        return self._read(f"coupling/{stream}.json", SavedCoupling)

    def save_coupling(self, stream: str, coupling: SavedCoupling) -> None:
        self._last_job = self._disk.submit(self._write_coupling, stream, coupling)

    def retry(self) -> None:
        """Try again to save the couplings that could not be. Their streams may have ended since."""
        if self._owed:
            self._last_job = self._disk.submit(self._write_owed)

    def remove_coupling(self, stream: str) -> bool:
        """Remove a stream's file and those of its sub-bands. Return whether there were any."""
        return self._disk.submit(self._remove, stream).result()

    def close(self) -> None:
        self._disk.shutdown()
        if self._lock is not None:
            os.close(self._lock)

    def _find_loss(self, saved: SavedSettings | None) -> Loss | None:
        """The file that was set aside is itself the record of a loss, so not even a full disk can hide one."""
        if not self.folder:
            return None
        if saved:
            return saved.loss if saved.loss and (self.folder / saved.loss.set_aside_as).exists() else None
        try:
            names = sorted(path.name for path in self.folder.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            names = [SETTINGS_FILE]
        if SETTINGS_FILE in names:
            return Loss(set_aside_as=SETTINGS_FILE)
        set_aside = [name for name in names if name.startswith(SETTINGS_FILE + SET_ASIDE)]
        return Loss(set_aside_as=set_aside[-1]) if set_aside else None

    def _read(self, name: str, model: type[Saved]) -> Saved | None:
        if not self.folder:
            return None
        path = self.folder / name
        try:
            try:
                return model.model_validate_json(path.read_bytes())
            except ValidationError as error:
                aside = _set_aside(path)
                self._note(f"{path} was unreadable ({first_problem(error)}), and is set aside as {aside.name}")
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            self._note(f"cannot read {path}: {error.strerror}")
        return None

    def _note(self, problem: str) -> None:
        self._notes.append(problem)
        log.warning("%s", problem)

    def _write_coupling(self, stream: str, coupling: SavedCoupling) -> None:
        try:
            self._write(f"coupling/{stream}.json", coupling)
            self._owed.pop(stream, None)
        except OSError:
            self._owed[stream] = coupling

    def _write_owed(self) -> None:
        for stream, coupling in list(self._owed.items()):
            self._write_coupling(stream, coupling)

    def _write(self, name: str, content: BaseModel) -> None:
        if not self.folder:
            return
        path = self.folder / name
        with self._writing(name):
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, content.model_dump_json().encode())
        self._unwritable.pop("", None)

    def _remove(self, stream: str) -> bool:
        every = self.folder.glob("coupling/*.json") if self.folder else ()
        paths = [path for path in every if parent_stream(path.stem) == stream]
        for path in paths:
            with self._writing(f"coupling/{path.name}"):
                path.unlink()
                sync(path.parent)
        for name in [name for name in self._owed if parent_stream(name) == stream]:
            del self._owed[name]
            self._unwritable.pop(f"coupling/{name}.json", None)
        return bool(paths)

    @contextlib.contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            what = "the settings" if name == SETTINGS_FILE else "couplings" if name else "anything"
            problem = self._unwritable[name] = (
                f"cannot save {what} to {self.folder}: {error.strerror}; "
                "make room, choose another --state-dir, or give --no-save-state"
            )
            log.warning("%s", problem)
            raise OSError(problem) from error
        self._unwritable.pop(name, None)


def _set_aside(path: Path) -> Path:
    return path.rename(f"{path}{SET_ASIDE}{time.time_ns()}")
