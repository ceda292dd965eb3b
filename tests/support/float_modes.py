"""Switches the calling thread to flush-to-zero or another rounding mode, through the C library."""

import contextlib
import ctypes
import ctypes.util
import platform
import sys

import numpy as np

_libm = ctypes.CDLL(ctypes.util.find_library("m"))

# Which 32-bit word of a fenv_t is the control register, and each mode's bits in that.
if platform.machine() == "x86_64":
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


@contextlib.contextmanager
def float_mode(name):
    """Run a block in this mode, or the default one for None, and assert that the mode lasted."""
    if name is None:
        yield
        return
    saved, switched = (ctypes.c_uint32 * 16)(), (ctypes.c_uint32 * 16)()
    _libm.fegetenv(saved)
    _libm.fegetenv(switched)
    switched[_WORD] |= _BITS[name]
    default = _sums()
    _libm.fesetenv(switched)
    try:
        before = _sums()
        assert before != default, f"could not switch to {name}"
        yield
        assert _sums() == before, f"the caller's mode, {name}, was not restored"
    finally:
        _libm.fesetenv(saved)
