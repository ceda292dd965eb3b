"""Switches the calling thread to flush-to-zero or another rounding mode, through the C library."""

import contextlib
import ctypes
import sys

import numpy as np

from .system import IS_X86, WINDOWS, libm

# Which 32-bit word of a fenv_t is the control register, and each mode's bits in that.
if WINDOWS:  # as for _controlfp
    _BITS = {"flush": 1 << 24, "downward": 0x100, "upward": 0x200, "toward zero": 0x300}
elif IS_X86:
    _WORD = 1 if sys.platform == "darwin" else 7
    _BITS = {"flush": 0x8040, "downward": 0x2000, "upward": 0x4000, "toward zero": 0x6000}
else:
    _WORD = 2 if sys.platform == "darwin" else 0
    _BITS = {"flush": 1 << 24, "downward": 2 << 22, "upward": 1 << 22, "toward zero": 3 << 22}

FLOAT_MODES = list(_BITS)
_LEFT = np.array([1, -1, 1, 2.0**-140], "float32")
_RIGHT = np.array([2.0**-30, -(2.0**-30), -(2.0**-30), 2.0**-140], "float32")


def _sums():
    """Return the bits of some sums that tell every mode from the others."""
    with np.errstate(all="ignore"):
        return (_LEFT + _RIGHT).tobytes()


def _switch(name):
    """Switch to a mode, and return a function that switches back."""
    if WINDOWS:
        fields = 3 << 24 | 0x300
        before = libm._controlfp(0, 0)
        libm._controlfp(_BITS[name], fields)
        return lambda: libm._controlfp(before, fields)
    saved, switched = (ctypes.c_uint32 * 16)(), (ctypes.c_uint32 * 16)()
    libm.fegetenv(saved)
    libm.fegetenv(switched)
    switched[_WORD] |= _BITS[name]
    libm.fesetenv(switched)
    return lambda: libm.fesetenv(saved)


@contextlib.contextmanager
def float_mode(name):
    """Run a block in this mode, or the default one for None, and assert that the mode lasted."""
    if name is None:
        yield
        return
    default = _sums()
    restore = _switch(name)
    try:
        before = _sums()
        assert before != default, f"could not switch to {name}"
        yield
        assert _sums() == before, f"the caller's mode, {name}, was not restored"
    finally:
        restore()
