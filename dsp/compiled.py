"""Numba decorators, with a disk cache that follows edits and works from a read-only install."""

import contextlib
import functools
import hashlib
import logging
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import platformdirs
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FLAGS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy", "no_cfunc_wrapper": True}
_LOOP_SWITCHES = {  # For short loops, and as usual.
    "unroll-runtime": ("false", "true"),
    "force-vector-interleave": ("1", "0"),
    "enable-epilogue-vectorization": ("false", "true"),
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk.

    Numba does not notice an edit to a callee in another file, so the cache's folder is named after all the source
    that a kernel can call: its own subpackage of `dsp`, or else its own file.
    """
    file = Path(function.__code__.co_filename)
    subject = file if file.parent == Path(__file__).parent else file.parent
    chosen = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _cache_folder(chosen or platformdirs.user_cache_dir("doastream"), subject)
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_FLAGS)(function))
    finally:
        numba.config.CACHE_DIR = chosen


def routine(function: Function) -> Function:
    """Compile a function that only kernels call. It is cached as part of them."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=True, **_FLAGS)(function))


def borrower(function: Function) -> Function:
    """Compile a routine that neither makes, is handed back, nor returns an array, so that it need count no references.

    On a small array, counting those in the fit's records would take a fifth of the time.
    """
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **_FLAGS)(function))


@contextlib.contextmanager
def compiling_short_loops(notice: str) -> Iterator[None]:
    """Have what is compiled meanwhile suit short loops, and log the notice unless it all comes from the cache.

    Unrolled and interleaved loops take a fifth longer to compile, and a small array never enters them. LLVM's switches
    hold for the whole process, so they are set back afterwards, and no other thread compiles in between.
    """
    with global_compiler_lock, cast(Any, event).install_listener("numba:compile", _Notice([notice])):
        try:
            for name, (short, _) in _LOOP_SWITCHES.items():
                llvmlite.binding.set_option("doastream", f"-{name}={short}")
            yield
        finally:
            for name, (_, usual) in _LOOP_SWITCHES.items():
                llvmlite.binding.set_option("doastream", f"-{name}={usual}")


@dataclass
class _Notice(event.Listener):  # type: ignore[misc]
    unsaid: list[str]

    def on_start(self, event: object) -> None:
        if self.unsaid:
            log.warning(self.unsaid.pop())

    def on_end(self, event: object) -> None:
        pass


def without_type_checks(compiled: Function, *arguments: object) -> Function:
    """Return a kernel's entry point for arguments of exactly these types, which saves 2 µs a call."""
    return cast(Function, cast(Any, compiled).compile(tuple(numba.typeof(argument) for argument in arguments)))


@functools.cache
def _cache_folder(root: str, subject: Path) -> str:
    files = sorted(subject.glob("*.py")) if subject.is_dir() else [subject]
    source = b"".join(file.read_bytes() for file in [Path(__file__), *files])
    folder = Path(root) / hashlib.sha256(source).hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"cannot keep compiled code in {root}: set NUMBA_CACHE_DIR to a writable folder") from error
    return str(folder)
