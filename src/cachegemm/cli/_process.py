"""Keeps signals and closed streams from costing a command its result, or leaving a draft behind."""

from __future__ import annotations

import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

if sys.platform == "win32":
    ENDING_SIGNALS = (signal.SIGTERM, signal.SIGBREAK)
else:
    ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Treat a request to end like Ctrl-C, unless it is being ignored, as under `nohup`."""
    with ExitStack() as stack:
        for number in ENDING_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                before = signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, before)
        yield


def _flush_or_drop(stream: TextIO) -> None:
    """Send a stream that fails to the null device, or Python would complain of it at exit."""
    try:
        stream.flush()
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def _naming_broken_pipes() -> Iterator[None]:
    """Windows reports a pipe without a reader as an invalid argument."""
    try:
        yield
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL:
            raise BrokenPipeError from error
        raise


class _Output:
    """A stream that escapes what its encoding lacks, such as the letters of a file's name."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with _naming_broken_pipes():
            try:
                return self._stream.write(text)
            except UnicodeEncodeError:
                encoding = self._stream.encoding
                self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
                return len(text)

    def flush(self) -> None:
        with _naming_broken_pipes():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Dispensable(_Output):
    """A stream for progress and messages, whose failure is no reason to stop the work."""

    def write(self, text: str) -> int:
        try:
            return super().write(text)
        except OSError:
            return len(text)

    def flush(self) -> None:
        _flush_or_drop(self._stream)


@contextmanager
def usable_streams() -> Iterator[None]:
    """Discard what goes to a closed stream. Only a failure of standard output is raised."""
    with ExitStack() as stack:
        output, errors = (
            stream or stack.enter_context(open(os.devnull, "w"))
            for stream in (sys.stdout, sys.stderr)
        )
        stack.callback(_flush_or_drop, output)
        stack.callback(_flush_or_drop, errors)
        stack.enter_context(redirect_stdout(cast(TextIO, _Output(output))))
        stack.enter_context(redirect_stderr(cast(TextIO, _Dispensable(errors))))
        yield
