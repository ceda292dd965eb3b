"""Writes files so that they appear whole or not at all."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _draft_beside(target: Path, name: Path) -> Path:
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(name))
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(name))
    draft = target.with_name(f".cachegemm-{os.urandom(6).hex()}.part")
    try:
        # Nobody else may read the draft of a file that may be private; it gets that mode later.
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(name)) from None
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
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
