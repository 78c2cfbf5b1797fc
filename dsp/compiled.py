"""Numba decorators. With `NUMBA_DISABLE_JIT=1`, they leave plain Python that a debugger can step through."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

from doastream.dsp.compile_cache import folder_for, seal_files

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FLAGS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}
_folders: dict[object, Path] = {}  # By kernel.
_notices: dict[object, list[str]] = {}  # Kernels that share a notice share its list.


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    chosen = numba.config.CACHE_DIR
    folder = folder_for(chosen or platformdirs.user_cache_dir("doastream"), Path(function.__code__.co_filename))
    numba.config.CACHE_DIR = str(folder)  # Numba reads it once, as it decorates.
    try:
        compiled = numba.njit(cache=True, nogil=True, **_FLAGS)(function)
    finally:
        numba.config.CACHE_DIR = chosen
    _folders[compiled] = folder
    return cast(Function, compiled)


def routine(function: Function) -> Function:
    """Compile a function that kernels call. It is cached as part of them."""
    return cast(Function, numba.extending.register_jitable(_nrt=True, **_FLAGS)(function))


def scalar_routine(function: Function) -> Function:
    """Compile a routine that makes no array and is handed none back, so that it need not count references to any.

    On a small array, that counting would take a fifth of a window's time.
    """
    return cast(Function, numba.extending.register_jitable(_nrt=False, **_FLAGS)(function))


def for_types_of(compiled: Function, *arguments: object) -> Function:
    """Return a kernel's entry point for arguments of exactly these types. Checking them would cost 6 µs a call."""
    if numba.config.DISABLE_JIT:
        return compiled
    return cast(Function, cast(Any, compiled).compile(tuple(numba.typeof(argument) for argument in arguments)))


def announce(notice: str, *kernels: object) -> None:
    """Log a notice, once, if any of these kernels has to be compiled."""
    unsaid = [notice]
    _notices.update((each, unsaid) for each in kernels)


class _Watcher(event.Listener):  # type: ignore[misc]
    """Gives the notices, and seals what Numba has written when it lets go of its compiler."""

    def __init__(self) -> None:
        self._unsealed: set[Path] = set()

    def on_start(self, happened: Any) -> None:
        if happened.kind == "numba:compile" and (unsaid := _notices.get(happened.data["dispatcher"])):
            log.warning(unsaid.pop())

    def on_end(self, happened: Any) -> None:
        if happened.kind == "numba:compile":
            if folder := _folders.get(happened.data["dispatcher"]):
                self._unsealed.add(folder)
        else:
            while self._unsealed:
                seal_files(self._unsealed.pop())


_watcher = _Watcher()
cast(Any, event).register("numba:compile", _watcher)
cast(Any, event).register("numba:compiler_lock", _watcher)
