"""Writes that a full disk cannot tear, and that a power cut cannot undo once they are confirmed."""

import os
import stat
from io import FileIO
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """Put new content on the disk, or raise OSError and leave the old."""
    target = path.resolve()  # A link stays a link, and the file behind it changes.
    draft = target.with_name(f"{target.name}.part")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
        sync(target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if draft.is_file():
            draft.unlink()


def append_whole(file: FileIO, content: bytes | memoryview) -> None:
    """Append all of these bytes, or raise OSError and leave none of them. Only a pipe or device keeps what it took."""
    written = 0
    try:
        while written < len(content):
            written += os.write(file.fileno(), content[written:])
    except OSError:
        if written and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            file.truncate(file.seek(-written, os.SEEK_CUR))
        raise


def sync(*paths: Path) -> None:
    """Wait until these files are on the disk. A new file's name is there only once its folder is."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
