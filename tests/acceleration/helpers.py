"""Compares what a program sees of a call, with and without `accelerate`."""

import contextlib
import ctypes
import sys
import warnings

import numpy as np

import cachegemm
from cachegemm._backends import cpu
from cachegemm._backends.cpu import _settings, ffi, lib
from cachegemm._integrations.accelerate import _hooks

RUN = [sys.executable, "-c", "import sys, _cachegemm_run; sys.exit(_cachegemm_run.main())", "run"]
IS_SERVED = """
def is_served(_=None):
    import numpy as np
    from cachegemm._backends import cpu
    a, before = np.ones((2, 2)), cpu.products()
    a @ a
    return cpu.products() > before
"""


@contextlib.contextmanager
def taking_all(mode="standard"):
    """Accelerate even the products that gain nothing."""
    with cachegemm.accelerate(mode=mode):
        _hooks.switch(mode, everything=True)
        yield


def runs_on_our_kernels(call):
    before = cpu.products()
    call()
    return cpu.products() > before


def from_cython(name, *arguments):
    """Call a routine as Cython code does: through the table, by reference, and without the GIL."""
    from scipy.linalg import cython_blas

    capsule, api = cython_blas.__pyx_capi__[name], ctypes.pythonapi
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = get(("PyCapsule_GetPointer", api))(capsule, get_name(capsule))
    kinds = {str: "S1", int: np.intc}
    arrays = [np.asarray(x, kinds.get(type(x))) for x in arguments]
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(address)(
        *(x.ctypes.data for x in arrays)
    )


def _describe(x):
    if not isinstance(x, np.ndarray | np.generic):
        return type(x), x
    strides = [stride for stride, size in zip(x.strides, x.shape, strict=True) if size > 1]
    flags = x.flags.writeable, x.flags.owndata if x.ndim else None
    return type(x), x.dtype.char, x.shape, strides, flags, repr(np.asarray(x).tolist())


def seen(call):
    """Return all that a program could tell of a call: its result or error, and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outcome = _describe(call())
        except Exception as error:
            outcome = type(error), str(error)
    return outcome, [(x.category, str(x.message), x.filename, x.lineno) for x in caught]


def assert_unchanged(call, *, served=True, modes=("standard", "reproducible")):
    """The data has to be such that no sum rounds. With `served=None`, either side may run it."""
    expected = seen(call)
    for mode in modes:
        with taking_all(mode):
            before = cpu.products()
            assert seen(call) == expected, mode
            assert served in (None, cpu.products() > before), mode


MARGINS = "loop_margin", "openblas_margin", "torch_margin", "mkl_margin"
_machines = []  # the core knows a machine by its address, so none may be freed


@contextlib.contextmanager
def with_margins(margin):
    before = cpu.machine()
    caches = [(x.size, x.line, x.ways, x.shared_by) for x in (before.l1, before.l2, before.l3)]
    machine = lib.cg_new_machine(cpu.isa().encode(), ffi.new("cg_caches *", caches)[0])
    row, rivals = ffi.new("cg_microarch *", machine.arch[0]), ffi.new("cg_rivals *")
    rivals[0] = row.rivals[0]
    for name in MARGINS:
        setattr(rivals, name, margin)
    row.rivals, machine.arch = rivals, row
    _machines.append((machine, row, rivals))
    _settings._install(machine)
    try:
        with cachegemm.accelerate():
            yield
    finally:
        _settings._install(before)
