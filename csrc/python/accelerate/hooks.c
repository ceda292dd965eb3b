/* The settings of `accelerate`, and the hooks in numpy's method tables. */
#include "python/accelerate/accelerate.h"

#include "python/accelerate/entries.h"
#include "system/memory.h"

cg_acceleration cg_accelerating;

static PyObject *set_acceleration(PyObject *module, PyObject *arguments) {
    (void)module;
    cg_acceleration *x = &cg_accelerating;
    int active, mode, everything, blas_rests;
    unsigned long long blas_threads, machine;
    PyObject *einsum, *read_labels, *heeds_underflow;
    if (!PyArg_ParseTuple(arguments, "pippKKOOO", &active, &mode, &everything, &blas_rests,
                          &blas_threads, &machine, &einsum, &read_labels, &heeds_underflow))
        return NULL;
    PyObject *dropped[] = {x->einsum, x->read_labels, x->heeds_underflow};
    x->einsum = Py_NewRef(einsum);
    x->read_labels = Py_NewRef(read_labels);
    x->heeds_underflow = Py_NewRef(heeds_underflow);
    x->mode = (cg_mode)mode;
    x->everything = everything;
    x->blas_rests = blas_rests;
    x->blas_threads = (int (*)(void))blas_threads;
    x->machine = (const cg_machine *)machine;
    x->screens = !everything && !x->tallying;
    x->active = active;
    for (size_t i = 0; i < sizeof dropped / sizeof(PyObject *); i++)
        Py_XDECREF(dropped[i]);
    return Py_NewRef(Py_None);
}

static PyMethodDef *find_entry(PyObject *owner, const cg_method *method) {
    const PyModuleDef *definition = PyModule_Check(owner) ? PyModule_GetDef(owner) : NULL;
    PyMethodDef *entry = NULL;
    if (method->of_array && owner == (PyObject *)&PyArray_Type)
        entry = PyType_GetSlot(&PyArray_Type, Py_tp_methods);
    if (!method->of_array && definition)
        entry = definition->m_methods;
    for (; entry && entry->ml_name; entry++)
        if (strcmp(entry->ml_name, method->name) == 0 && entry->ml_flags == method->flags)
            return entry;
    return NULL;
}

/* hook_method(owner, name, on) tells whether numpy has such a function, in a form that we know. */
static PyObject *hook_method(PyObject *module, PyObject *arguments) {
    (void)module;
    static cg_method *const methods[] = {&cg_dot,  &cg_array_dot, &cg_inner,
                                         &cg_vdot, &cg_einsum,    &cg_einsum_of_tuple};
    enum { COUNT = sizeof methods / sizeof(cg_method *) };
    static bool writable[COUNT], hooked[COUNT];
    PyObject *owner;
    const char *name;
    int on;
    if (!PyArg_ParseTuple(arguments, "Osp", &owner, &name, &on))
        return NULL;
    for (int i = 0; i < COUNT; i++) {
        cg_method *method = methods[i];
        PyMethodDef *entry = strcmp(method->name, name) == 0 ? find_entry(owner, method) : NULL;
        /* numpy's tables are writable, but it does not promise so. */
        if (!entry || !(writable[i] || cg_is_writable((void *)&entry->ml_meth)))
            continue;
        writable[i] = true;
        if (on && !hooked[i]) {
            method->owner = owner;
            method->original = (void (*)(void))entry->ml_meth;
            entry->ml_meth = (PyCFunction)method->hook;
            hooked[i] = true;
        }
        /* Where another's hook has come on top, ours stays under it and passes every call on. */
        if (!on && entry->ml_meth == (PyCFunction)method->hook) {
            entry->ml_meth = (PyCFunction)method->original;
            hooked[i] = false;
        }
        return Py_NewRef(Py_True);
    }
    return Py_NewRef(Py_False);
}

int cg_add_accelerate_calls(PyObject *module) {
    static PyMethodDef calls[] = {
        {"set_acceleration", set_acceleration, METH_VARARGS, NULL},
        {"hook_method", hook_method, METH_VARARGS, NULL},
        {"hook_ufunc", cg_hook_ufunc, METH_VARARGS, NULL},
        {"hook_entry", cg_hook_entry, METH_VARARGS, NULL},
        {"open_ledger", cg_open_ledger, METH_O, NULL},
        {"reproducible_matmul", cg_new_reproducible_matmul, METH_NOARGS, NULL},
        {"find_torch", cg_find_torch, METH_VARARGS, NULL},
        {"hook_torch", cg_hook_torch, METH_VARARGS, NULL},
        {"scipy_hook", cg_new_scipy_hook, METH_VARARGS, NULL},
        {"find_scipys_blas", cg_find_scipys_blas, METH_VARARGS, NULL},
        {"hook_scipys_blas", cg_hook_scipys_blas, METH_VARARGS, NULL},
        {"takes_search", cg_takes_search, METH_VARARGS, NULL},
        {"find_cublas", cg_find_cublas, METH_VARARGS, NULL},
        {"hook_cublas", cg_hook_cublas, METH_O, NULL},
        {"tally", cg_tally_taken, METH_VARARGS, NULL},
        {"call_timed", (PyCFunction)(void (*)(void))cg_call_timed, METH_VARARGS | METH_KEYWORDS,
         NULL},
        {"start_tally", cg_start_tally, METH_VARARGS, NULL},
        {NULL, NULL, 0, NULL},
    };
    return PyModule_AddFunctions(module, calls);
}
