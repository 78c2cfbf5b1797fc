"""Where compiled kernels are kept on disk, so that none is stale and none is loaded damaged.

Numba runs whatever it finds in its cache, and a power cut can leave a file there cut short or zeroed. So each file gets
a seal, which is an empty file named after its checksum, and a file without one is deleted and compiled again.
"""

import contextlib
import functools
import hashlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from doastream\.dsp([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def folder_for(root: str, module: Path) -> Path:
    """Return a writable folder for a module's kernels, with no damaged file in it.

    Numba notices an edit only to a kernel's own file, though callees and constants from other files are compiled in.
    So the folder is named after all of `dsp` that the module imports.
    """
    sources: dict[Path, str] = {}
    _read_with_imports(module, sources)
    digest = hashlib.sha256("".join(sources[file] for file in sorted(sources)).encode())
    folder = Path(root) / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        for file, seal in _files_and_seals(folder):
            if not seal.exists():
                file.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(f"cannot keep compiled code in {root}: set NUMBA_CACHE_DIR to a writable folder") from error
    return folder


def seal_files(folder: Path) -> None:
    """Vouch for what has just been compiled into a folder."""
    for _, seal in _files_and_seals(folder):
        seal.touch()


def _files_and_seals(folder: Path) -> Iterator[tuple[Path, Path]]:
    for file in folder.glob("*/*.nb[ic]"):
        with contextlib.suppress(FileNotFoundError):  # Another process has just deleted it.
            yield file, file.with_name(f"{hashlib.sha256(file.read_bytes()).hexdigest()[:16]}.seal")


def _read_with_imports(file: Path, sources: dict[Path, str]) -> None:
    if file in sources or not file.is_file():
        return
    sources[file] = file.read_text(encoding="utf-8")
    for module, names in _IMPORT.findall(sources[file]):
        imported = _PACKAGE.joinpath(*module.split("."))
        for path in imported, *(imported / name for name in re.findall(r"\w+", names)):
            _read_with_imports(path.with_suffix(".py"), sources)
