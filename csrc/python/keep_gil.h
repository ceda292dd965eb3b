/* Makes free-threaded Python turn its GIL on for this module; part of cffi's generated file.
 *
 * The shortcut keeps its defaults and remembered types in statics that the GIL guards. cffi marks
 * every module as safe without the GIL, with no option against it, so this wraps that step. */
#ifdef Py_GIL_DISABLED

static PyObject *cg_keep_gil(PyObject *module) {
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_USED) < 0)
        Py_CLEAR(module);
    return module;
}

#define _cffi_init(...) cg_keep_gil(_cffi_init(__VA_ARGS__))

#endif
