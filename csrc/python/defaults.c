/* Keeps the machine and the mode that Python has chosen, for calls that do not pass through it. */
#define NO_IMPORT_ARRAY
#include "python/bridge.h"

cg_python_defaults cg_defaults;

PyObject *cg_configure(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long machine;
    int mode;
    PyObject *packed_type;
    if (!PyArg_ParseTuple(arguments, "KiO!", &machine, &mode, &PyType_Type, &packed_type))
        return NULL;
    /* The reference is never given up: a finaliser may multiply while Python shuts down. */
    cg_defaults = (cg_python_defaults){(const cg_machine *)machine, (cg_mode)mode,
                                       (PyTypeObject *)Py_NewRef(packed_type)};
    return Py_NewRef(Py_None);
}
