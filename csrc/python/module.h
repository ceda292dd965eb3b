/* Completes the module that cffi makes; part of cffi's generated file.
 *
 * cffi has no hook for a module's start, and lets go of the GIL in every function that it calls.
 * So this wraps its own first step, which holds the GIL in whichever interpreter imports us. */
int cg_add_python_calls(PyObject *module); /* in calls.c; -1 with an exception set */

static PyObject *cg_complete_module(PyObject *module) {
    if (module && cg_add_python_calls(module) < 0)
        Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    /* The GIL guards the shortcut's defaults, but cffi marks every module as safe without it. */
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_USED) < 0)
        Py_CLEAR(module);
#endif
    return module;
}

#define _cffi_init(...) cg_complete_module(_cffi_init(__VA_ARGS__))
