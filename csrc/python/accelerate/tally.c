/* Counts the calls and seconds of each line's products, for `cachegemm run --report`. */
#include "python/accelerate/accelerate.h"

/* Beyond this many entries, new shapes are counted together, line by line. */
enum { MOST_ENTRIES = 4096 };

static struct {
    /* (file, line, function, operands, verdict) -> (calls, seconds) */
    PyObject *entries;
    PyObject *hidden; /* a tuple of the folders whose lines are not the program's */
    /* Unless None, it stores the entries, and returns the seconds of products that may pass before
     * it does so again. A worker process is often killed, so it cannot wait for its exit. */
    PyObject *store;
    double seconds_to_go;
    bool store_is_due;
} tally;

PyObject *cg_start_tally(PyObject *module, PyObject *arguments) {
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O!O!O", &PyDict_Type, &tally.entries, &PyTuple_Type,
                          &tally.hidden, &tally.store))
        return NULL;
    Py_INCREF(arguments); /* for good */
    tally.seconds_to_go = 0;
    tally.store_is_due = false;
    cg_accelerating.tallying = true;
    cg_accelerating.screens = false;
    return Py_NewRef(Py_None);
}

static bool is_hidden(PyObject *file) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tally.hidden); i++)
        if (PyUnicode_Tailmatch(file, PyTuple_GetItem(tally.hidden, i), 0, PY_SSIZE_T_MAX, -1) > 0)
            return true;
    return false;
}

/* Returns the file of the innermost line that is the program's, or None. */
static PyObject *find_line(int *line) {
    PyObject *frame = Py_XNewRef((PyObject *)PyEval_GetFrame()), *file = NULL;
    while (frame && frame != Py_None) {
        PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
        file = PyObject_GetAttrString(code, "co_filename");
        Py_DECREF(code);
        *line = PyFrame_GetLineNumber((PyFrameObject *)frame);
        if (!file || !is_hidden(file))
            break;
        Py_CLEAR(file);
        PyObject *outer = PyObject_GetAttrString(frame, "f_back");
        Py_DECREF(frame);
        frame = outer;
    }
    Py_XDECREF(frame);
    return file || PyErr_Occurred() ? file : Py_NewRef(Py_None);
}

static void add(PyObject *key, double seconds) {
    PyObject *known = PyDict_GetItemWithError(tally.entries, key);
    long long calls = 0;
    double total = 0;
    if (PyErr_Occurred() || (known && !PyArg_ParseTuple(known, "Ld", &calls, &total)))
        return;
    PyObject *sums = Py_BuildValue("Ld", calls + 1, total + seconds);
    if (sums)
        PyDict_SetItem(tally.entries, key, sums);
    Py_XDECREF(sums);
}

/* The main thread runs this between two bytecodes, where an exception has somewhere to go. */
static int store(void *unused) {
    (void)unused;
    PyObject *seconds = PyObject_CallNoArgs(tally.store);
    tally.store_is_due = false;
    if (!seconds)
        return -1;
    tally.seconds_to_go = PyFloat_AsDouble(seconds);
    Py_DECREF(seconds);
    return 0;
}

void cg_tally(const char *function, PyObject *operands, cg_verdict verdict, double seconds) {
    int line = 0;
    PyObject *file = operands ? find_line(&line) : NULL;
    PyObject *key = file ? Py_BuildValue("OisOi", file, line, function, operands, verdict) : NULL;
    if (key && PyDict_Size(tally.entries) >= MOST_ENTRIES && !PyDict_Contains(tally.entries, key)) {
        Py_DECREF(key);
        key = Py_BuildValue("Ois()i", file, line, function, verdict);
    }
    if (key)
        add(key, seconds);
    Py_XDECREF(key);
    Py_XDECREF(file);
    Py_XDECREF(operands);
    PyErr_Clear(); /* a program does not fail for want of a line in its report */
    tally.seconds_to_go -= seconds;
    if (tally.store != Py_None && tally.seconds_to_go <= 0 && !tally.store_is_due &&
        Py_IsInitialized())
        tally.store_is_due = Py_AddPendingCall(store, NULL) == 0;
}

PyObject *cg_tally_taken(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *function;
    PyObject *operands;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "sO!d", &function, &PyTuple_Type, &operands, &seconds))
        return NULL;
    if (cg_accelerating.tallying)
        cg_tally(function, Py_NewRef(operands), CG_TAKEN, seconds);
    return Py_NewRef(Py_None);
}

void cg_tally_arrays(const char *function, PyObject *const *values, Py_ssize_t count,
                     cg_verdict verdict, double seconds) {
    PyObject *found = PyList_New(0);
    for (Py_ssize_t i = 0; found && i < count; i++) {
        PyArrayObject *array = (PyArrayObject *)values[i];
        if (!PyArray_Check(values[i]))
            continue;
        PyObject *operand =
            Py_BuildValue("NO", PyArray_IntTupleFromIntp(PyArray_NDIM(array), PyArray_DIMS(array)),
                          PyArray_DESCR(array));
        if (!operand || PyList_Append(found, operand) < 0)
            Py_CLEAR(found);
        Py_XDECREF(operand);
    }
    cg_tally(function, found ? PyList_AsTuple(found) : NULL, verdict, seconds);
    Py_XDECREF(found);
}
