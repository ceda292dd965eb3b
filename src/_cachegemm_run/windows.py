"""Runs the program as a child that passes for this process, since Windows has no `exec`."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys

assert sys.platform == "win32"

EXTENDED_LIMITS = 9  # JobObjectExtendedLimitInformation
KILL_ON_JOB_CLOSE = 0x2000
SILENT_BREAKAWAY_OK = 0x1000  # the program's own children may outlive it, as under `python`


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are set."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", ctypes.c_uint32),
        ("rest", ctypes.c_uint64 * 15),
    )


def _end_with_us(process: int) -> None:
    """Put a process in a job, which Windows ends when its one handle closes with this process.

    That fails only if the process has ended already, or a sandbox forbids jobs.
    """
    kernel = ctypes.WinDLL("kernel32")
    kernel.CreateJobObjectW.restype = ctypes.c_void_p
    job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
    limits = _Limits(flags=KILL_ON_JOB_CLOSE | SILENT_BREAKAWAY_OK)
    kernel.SetInformationJobObject(
        job, EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)
    )
    kernel.AssignProcessToJobObject(job, ctypes.c_void_p(process))


def is_embedded() -> bool:
    """Tell whether a ._pth file makes Python ignore PYTHONPATH, through which cachegemm starts."""
    names = os.listdir(os.path.dirname(sys.executable)) if sys.flags.isolated else ()
    return any(name.endswith("._pth") for name in names)


def run(command: list[str], environment: dict[str, str]) -> int:
    """Return the program's exit status, as the signed number that `sys.exit` needs."""
    # The console sends these to the program too, which decides. It does not inherit SIG_IGN.
    for number in signal.SIGINT, signal.SIGBREAK:
        signal.signal(number, signal.SIG_IGN)
    program = subprocess.Popen(command, env=environment, close_fds=False)
    _end_with_us(vars(program)["_handle"])
    return ctypes.c_int32(program.wait()).value
