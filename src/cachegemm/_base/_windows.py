"""What the package asks of Windows and the standard library lacks. Only Windows imports it."""

from __future__ import annotations

import ctypes
import sys
import winreg
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32")
_THIS_PROCESS, _THIS_THREAD = c_void_p(-1), c_void_p(-2)
_FIRST_CPU = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
_ACCESS_LIST = 4  # DACL_SECURITY_INFORMATION
_LONGEST_DESCRIPTOR = 1 << 17  # an access list has at most 64 KiB
_TIME_UNIT = 1e-7  # seconds

# Offsets in a 64-bit DLL: of its header's place, of the imports' place in that header, and of the
# name's place in each import.
_HEADER, _IMPORTS, _NAME, _IMPORT_BYTES = 0x3C, 0x90, 12, 20


class _MemoryStatus(ctypes.Structure):
    _fields_ = (
        ("length", c_uint32),
        ("load", c_uint32),
        ("physical", c_uint64),
        ("rest", c_uint64 * 6),
    )


class _GroupAffinity(ctypes.Structure):
    _fields_ = (("mask", c_size_t), ("group", c_uint16), ("reserved", c_uint16 * 3))


def cpu_model() -> str:
    with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _FIRST_CPU) as key:
        names = ("ProcessorNameString", "Identifier")
        return " ".join(winreg.QueryValueEx(key, name)[0].strip() for name in names)


def physical_memory() -> int:
    status = _MemoryStatus(length=ctypes.sizeof(_MemoryStatus))
    _kernel.GlobalMemoryStatusEx(byref(status))
    return int(status.physical)


def busy_seconds() -> float:
    """Return the time for which all CPUs together have not been idle."""
    idle, kernel_or_idle, user = c_uint64(), c_uint64(), c_uint64()
    _kernel.GetSystemTimes(byref(idle), byref(kernel_or_idle), byref(user))
    return (kernel_or_idle.value + user.value - idle.value) * _TIME_UNIT


def allowed_cpus() -> list[tuple[int, int]]:
    """List the CPUs as a processor group, and a number in it. A group has up to 64."""
    own, whole, first = c_size_t(), c_size_t(), _GroupAffinity()
    _kernel.GetProcessAffinityMask(_THIS_PROCESS, byref(own), byref(whole))
    if own.value != whole.value:  # a mask confines the process to one group
        _kernel.GetThreadGroupAffinity(_THIS_THREAD, byref(first))
        return [(first.group, cpu) for cpu in range(64) if own.value >> cpu & 1]
    groups = range(c_uint16(_kernel.GetActiveProcessorGroupCount()).value)
    return [(x, cpu) for x in groups for cpu in range(_kernel.GetActiveProcessorCount(x))]


def pin_thread(group: int, cpu: int) -> None:
    _kernel.SetThreadGroupAffinity(_THIS_THREAD, byref(_GroupAffinity(1 << cpu, group)), None)


def copy_access_list(source: str, target: str) -> None:
    """Let the same users open `target` as `source`, on a file system that knows of users."""
    security = ctypes.WinDLL("advapi32")
    descriptor = ctypes.create_string_buffer(_LONGEST_DESCRIPTOR)
    length = c_uint32()
    if security.GetFileSecurityW(source, _ACCESS_LIST, descriptor, len(descriptor), byref(length)):
        security.SetFileSecurityW(target, _ACCESS_LIST, descriptor)


def imported_by(library: ctypes.CDLL) -> Iterator[str]:
    """Name the DLLs that a loaded one needs. Unlike `dlsym`, Windows seeks no symbol in those."""

    def word(offset: int) -> int:
        return c_uint32.from_address(library._handle + offset).value

    entry = word(word(_HEADER) + _IMPORTS)
    while entry and (name := word(entry + _NAME)):
        yield ctypes.string_at(library._handle + name).decode("mbcs")
        entry += _IMPORT_BYTES
