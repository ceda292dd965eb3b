"""Writes files so that they appear whole or not at all."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Give an empty draft beside `file`, which takes its place if the block ends without an error.

    The draft is made on entry, so an unwritable place is refused before any work is done.
    """
    target = Path(os.path.realpath(file))  # write through a symbolic link
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(file))
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(file))
    draft = target.with_name(f".cachegemm-{os.urandom(6).hex()}.part")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from None
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
