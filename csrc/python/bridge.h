/* What the two files that know of Python and numpy share. */
#ifndef CG_BRIDGE_H
#define CG_BRIDGE_H

#define Py_LIMITED_API 0x030b0000
#define NPY_NO_DEPRECATED_API NPY_1_25_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL cg_numpy_api
#include <Python.h>
#include <numpy/arrayobject.h>

#include "../job.h"

/* Runs a product, or with a report only plans it. Returns false with an exception set, if it fails.
 */
bool cg_execute(cg_problem *problem, const cg_machine *machine, cg_report *report);

/* In shortcut.c. */
PyObject *cg_configure(PyObject *module, PyObject *arguments);
PyObject *cg_shortcut(PyObject *module, PyObject *const *given, Py_ssize_t count);

#endif
