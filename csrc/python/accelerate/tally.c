/* Counts the calls and seconds of each line's products, for `cachegemm run --report`. */
#include "python/accelerate/accelerate.h"

#include "python/accelerate/entries.h"
/* Beyond this many entries, new shapes are counted together, line by line. */
enum { MOST_ENTRIES = 4096 };
/* In a verdict's place, for a call that is no product of ours. */
enum { UNREACHED = -1 };

static struct {
    /* (file, line, function, operands, verdict) -> (calls, seconds) */
    PyObject *entries;
    PyObject *hidden;   /* a tuple of the folders whose lines are not the program's */
    PyObject *describe; /* gives (shape, type) of an operand that is no array, or None */
    /* Unless None, it stores the entries, and returns the seconds of products that may pass before
     * it does so again. A worker process is often killed, so it cannot wait for its exit. */
    PyObject *store;
    double seconds_to_go;
    bool store_is_due;
} tally;

static _Thread_local double counted; /* all the seconds that this thread has added */

PyObject *cg_start_tally(PyObject *module, PyObject *arguments) {
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O!O!OO", &PyDict_Type, &tally.entries, &PyTuple_Type,
                          &tally.hidden, &tally.describe, &tally.store))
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

static void count_call(const char *function, PyObject *operands, int verdict, double seconds) {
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
    counted += seconds;
    tally.seconds_to_go -= seconds;
    if (tally.store != Py_None && tally.seconds_to_go <= 0 && !tally.store_is_due &&
        Py_IsInitialized())
        tally.store_is_due = Py_AddPendingCall(store, NULL) == 0;
}

void cg_tally(const char *function, PyObject *operands, cg_verdict verdict, double seconds) {
    count_call(function, operands, (int)verdict, seconds);
}

static PyObject *describe_factor(ptrdiff_t members, ptrdiff_t rows, ptrdiff_t cols, cg_type type) {
    return members == 1 ? Py_BuildValue("(nn)i", rows, cols, type)
                        : Py_BuildValue("(nnn)i", members, rows, cols, type);
}

/* A parallel loop's other threads must not wait for the GIL, which the first may hold. */
void cg_tally_sizes(const char *function, cg_sizes x, cg_type type, cg_verdict verdict,
                    double seconds, bool needs_line) {
    if (!Py_IsInitialized() || !PyGILState_GetThisThreadState())
        return;
    const PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred() && (!needs_line || PyEval_GetFrame()))
        cg_tally(function,
                 Py_BuildValue("NN", describe_factor(x.members, x.m, x.k, type),
                               describe_factor(x.members, x.k, x.n, type)),
                 verdict, seconds);
    PyGILState_Release(state);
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

static int raise_again(void *error) {
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF((PyObject *)error);
    return -1;
}

void cg_postpone_exception(void) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback)
        PyException_SetTraceback(error, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    if (Py_AddPendingCall(raise_again, error) != 0)
        Py_DECREF(error);
}

/* Returns None for what is no operand. An exception here is most likely a signal handler's. */
static PyObject *describe(PyObject *value) {
    PyArrayObject *array = (PyArrayObject *)value;
    if (PyArray_Check(value))
        return Py_BuildValue("NO",
                             PyArray_IntTupleFromIntp(PyArray_NDIM(array), PyArray_DIMS(array)),
                             PyArray_DESCR(array));
    if (PyUnicode_Check(value) || PyList_Check(value) || PyArray_IsAnyScalar(value))
        return Py_NewRef(Py_None);
    PyObject *described = PyObject_CallFunctionObjArgs(tally.describe, value, NULL);
    if (!described)
        cg_postpone_exception();
    return described ? described : Py_NewRef(Py_None);
}

static PyObject *describe_all(PyObject *const *values, Py_ssize_t count) {
    PyObject *found = PyList_New(0);
    for (Py_ssize_t i = 0; found && i < count; i++) {
        PyObject *operand = describe(values[i]);
        if (!operand || (operand != Py_None && PyList_Append(found, operand) < 0))
            Py_CLEAR(found);
        Py_XDECREF(operand);
    }
    PyObject *operands = found ? PyList_AsTuple(found) : NULL;
    Py_XDECREF(found);
    return operands;
}

void cg_tally_arrays(const char *function, PyObject *const *values, Py_ssize_t count,
                     cg_verdict verdict, double seconds) {
    cg_tally(function, describe_all(values, count), verdict, seconds);
}

/* The report shows the first two arrays of floats. The others are mostly indices and workspace. */
static PyObject *describe_data(PyObject *arguments) {
    PyObject *arrays[2];
    Py_ssize_t count = 0;
    for (Py_ssize_t i = 0; count < 2 && i < PyTuple_Size(arguments); i++) {
        PyObject *value = PyTuple_GetItem(arguments, i);
        if (PyArray_Check(value) && !PyArray_ISINTEGER((PyArrayObject *)value))
            arrays[count++] = value;
    }
    return describe_all(arrays, count);
}

PyObject *cg_call_timed(PyObject *module, PyObject *arguments, PyObject *keywords) {
    (void)module;
    PyObject *label = PyTuple_GetItem(arguments, 1);
    const char *name = label ? PyUnicode_AsUTF8AndSize(label, NULL) : NULL;
    PyObject *own = name ? PyTuple_GetSlice(arguments, 2, PY_SSIZE_T_MAX) : NULL;
    if (!own)
        return NULL;
    const double counted_before = counted, start = cg_seconds();
    PyObject *result = PyObject_Call(PyTuple_GetItem(arguments, 0), own, keywords);
    const double seconds = cg_seconds() - start - (counted - counted_before);
    if (result && cg_accelerating.tallying)
        count_call(name, describe_data(own), UNREACHED, seconds);
    Py_DECREF(own);
    return result;
}
