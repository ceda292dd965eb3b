"""Finds the library that the package carries, calls it, and builds programs against it."""

import ctypes
import re
from pathlib import Path

import cffi
import numpy as np
from support.children import run
from support.system import WINDOWS

import cachegemm

PACKAGE = Path(cachegemm.__file__).parent
(LIBRARY,) = PACKAGE.glob("lib/cachegemm.dll" if WINDOWS else "lib/libcachegemm.*")
HEADER = PACKAGE / "include" / "cachegemm.h"
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]

LETTERS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
CONSTANTS = {
    "rows": 101,
    "columns": 102,
    "N": 111,
    "T": 112,
    "C": 113,
    "R": 114,
    "U": 121,
    "L": 122,
}
_library = ctypes.CDLL(str(LIBRARY))


def _argument(value, by_address):
    if isinstance(value, str):
        return value.encode() if by_address else CONSTANTS.get(value, 0)
    if isinstance(value, int):
        return ctypes.byref(ctypes.c_int(value)) if by_address else value
    if isinstance(value, np.floating) and not by_address:
        return np.ctypeslib.as_ctypes_type(value.dtype)(value)
    return None if value is None else np.asarray(value).ctypes.data_as(ctypes.c_void_p)


def blas(routine, dtype, form, *arguments):
    """Call a routine by its Fortran name, or its CBLAS one for the forms "rows" and "columns"."""
    name = LETTERS[np.dtype(dtype).name] + routine
    if form == "fortran":
        _library[f"{name}_"](*(_argument(x, True) for x in arguments))
    else:
        _library[f"cblas_{name}"](*(_argument(x, False) for x in (form, *arguments)))


ffi = cffi.FFI()
_declarations = re.sub(r"#ifdef.*?#endif", "", HEADER.read_text().replace("\\\n", ""), flags=re.S)
ffi.cdef(re.sub(r"^#.*", "", _declarations, flags=re.M))
lib = ffi.dlopen(str(LIBRARY))


def matrix(x, conjugate=False):
    """Describe an array of two or three axes, which the caller keeps alive."""
    kind = getattr(lib, f"CACHEGEMM_{x.dtype.name.upper()}")
    stack_stride = x.strides[0] if x.ndim == 3 else 0
    fields = (kind, conjugate, *x.shape[-2:], *x.strides[-2:], stack_stride)
    return ffi.new("cachegemm_matrix *", (ffi.cast("void *", x.ctypes.data), *fields))


def options(**fields):
    defaults = {"size": ffi.sizeof("cachegemm_options"), "alpha": (1, 0), "stack": 1}
    return ffi.new("cachegemm_options *", defaults | fields)


def build(source, folder, *flags):
    program = folder / Path(source).stem
    run(["cc", *STRICT, f"-I{HEADER.parent}", source, *flags, "-o", program])
    return program
