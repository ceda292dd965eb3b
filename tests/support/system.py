"""What the tests ask of the system, where Windows and POSIX differ."""

import contextlib
import ctypes
import ctypes.util
import multiprocessing
import os
import platform
import signal
import sys

import psutil

WINDOWS = sys.platform == "win32"
IS_X86 = platform.machine() in ("x86_64", "AMD64")
START_METHODS = multiprocessing.get_all_start_methods()
SMALLEST_STACK = 36 << 10 if WINDOWS else max(32 << 10, os.sysconf("SC_THREAD_STACK_MIN"))

libm = ctypes.CDLL("ucrtbase" if WINDOWS else ctypes.util.find_library("m"))
FE_INVALID = 0x10 if WINDOWS else 1


def forbid(address, size):
    """Make pages inaccessible."""
    start, size = ctypes.c_void_p(address), ctypes.c_size_t(size)
    if WINDOWS:
        no_access, before = 1, ctypes.byref(ctypes.c_uint32())
        assert ctypes.windll.kernel32.VirtualProtect(start, size, no_access, before)
    else:
        assert not ctypes.CDLL(None).mprotect(start, size, 0)


def ctrl_c():
    """Send this process a SIGINT. On Windows, `os.kill` would end it instead."""
    if WINDOWS:
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)


@contextlib.contextmanager
def address_space(spare):
    """Let the process map only so many more bytes. Only Linux enforces that."""
    import resource

    usual = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + spare, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)
