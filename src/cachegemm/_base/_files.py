"""Writes files so that they appear whole or not at all."""

from __future__ import annotations

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PATIENCE = 1.0  # seconds for which a file may be in use, as by a virus scanner


def _rename(source: Path, target: Path, name: Path) -> None:
    """Windows can neither move nor replace a file that is open or mapped."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            source.replace(target)
            return
        except PermissionError:
            if sys.platform != "win32":
                raise
            if time.monotonic() > deadline:
                cause = "It is in use, or may not be replaced"
                raise PermissionError(errno.EACCES, cause, str(name)) from None
            time.sleep(PATIENCE / 50)


def _draft_beside(target: Path, name: Path) -> Path:
    with suppress(FileNotFoundError):
        os.stat(name)  # raises for a name that no file can have
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Is a directory", str(name))
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(name))
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(name))
    if sys.platform == "win32" and target.exists():
        _rename(target, target, name)  # better to fail now than after the work
    draft = target.with_name(f".cachegemm-{os.urandom(6).hex()}.part")
    try:
        # Nobody else may read the draft of a file that may be private; it gets that mode later.
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(name)) from None
    if sys.platform == "win32" and target.exists():
        from . import _windows

        _windows.copy_access_list(str(target), str(draft))
    return draft


def check_writable(file: Path) -> None:
    """Raise OSError if `replacing(file)` would."""
    _draft_beside(Path(os.path.realpath(file)), file).unlink()


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Give an empty draft beside `file`, which takes its place if the block ends without error."""
    target = Path(os.path.realpath(file))  # write through a symbolic link
    draft = _draft_beside(target, file)
    try:
        yield draft
        with draft.open("r+b") as written:  # Windows syncs only what is open for writing
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        _rename(draft, target, file)
    finally:
        draft.unlink(missing_ok=True)
