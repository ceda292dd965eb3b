/* Plans, weighs and runs the contractions that Python has read. */
#include "python/accelerate/choice.h"

/* Returns NULL with no exception set for a network that cannot be held. */
static cg_network *new_network(PyObject *operands, PyObject *labels, int number,
                               cg_result_order order) {
    const Py_ssize_t count = PyTuple_Size(operands);
    PyArrayObject **arrays = (PyArrayObject **)malloc((size_t)(count + 1) * sizeof(void *));
    Py_ssize_t axes = 0;
    bool valid = arrays && count > 0;
    for (Py_ssize_t i = 0; valid && i < count; i++) {
        arrays[i] = (PyArrayObject *)PyTuple_GetItem(operands, i);
        valid = PyArray_Check((PyObject *)arrays[i]);
        axes += valid ? PyArray_NDIM(arrays[i]) : 0;
    }
    const unsigned char *numbers = (const unsigned char *)PyBytes_AsString(labels);
    cg_network *network = valid && PyBytes_Size(labels) == axes + 1
                              ? cg_new_network(arrays, (int)count, numbers, number, order)
                              : NULL;
    free((void *)arrays);
    return network;
}

/* Each group is a tuple of places among the values: the operands, and then each group's result. */
static bool add_groups(cg_network *network, PyObject *groups) {
    const Py_ssize_t count = PyTuple_Size(groups), operands = network->operands;
    cg_tensor **values = (cg_tensor **)calloc((size_t)(operands + count), sizeof(void *));
    bool valid = values && count > 0;
    for (Py_ssize_t i = 0; valid && i < operands; i++)
        values[i] = &network->tensors[i];
    for (Py_ssize_t i = 0; valid && i < count; i++) {
        PyObject *group = PyTuple_GetItem(groups, i);
        const Py_ssize_t size = PyTuple_Size(group);
        cg_tensor *inputs[CG_MOST_OPERANDS];
        valid =
            size > 0 && size <= CG_MOST_OPERANDS && (size <= 2 || network->labels <= CG_LETTERS);
        for (Py_ssize_t j = 0; valid && j < size; j++) {
            const Py_ssize_t place = PyLong_AsSsize_t(PyTuple_GetItem(group, j));
            /* A network has room for a step of one tensor only where that is an operand. */
            valid = place >= 0 && place < operands + (size > 1 ? i : 0) && values[place];
            if (valid) {
                inputs[j] = values[place];
                values[place] = NULL;
            }
        }
        if (valid)
            values[operands + i] = cg_add_group(network, inputs, (int)size, i == count - 1);
    }
    free((void *)values);
    return valid;
}

/* Appends `item`, whose reference this takes over. A failure leaves `*list` NULL. */
static void append(PyObject **list, PyObject *item) {
    if (*list && (!item || PyList_Append(*list, item) < 0))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *describe_steps(cg_network *network) {
    PyObject *steps = PyList_New(0), *strides = steps ? PyList_New(0) : NULL;
    for (int label = 0; strides && label < network->result_axes; label++)
        append(&strides, PyLong_FromSsize_t(network->result.strides[label]));
    for (int i = 0; steps && strides && i < network->steps; i++) {
        const cg_tensor *step = cg_step(network, i);
        PyObject *places = PyList_New(0);
        for (int j = 0; places && j < step->inputs; j++)
            append(&places, PyLong_FromSsize_t(step->input[j] - network->tensors));
        append(&steps, Py_BuildValue("NK", places, (unsigned long long)step->labels));
    }
    return Py_BuildValue("NN", steps, strides);
}

PyObject *cg_plan_steps(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *operands, *labels, *groups;
    int apart;
    if (!PyArg_ParseTuple(arguments, "O!SO!p", &PyTuple_Type, &operands, &labels, &PyTuple_Type,
                          &groups, &apart))
        return NULL;
    cg_network *network =
        new_network(operands, labels, NPY_BOOL, apart ? CG_STACK_APART : CG_LIKE_EINSUM);
    const bool searches = !PyTuple_Size(groups);
    const bool valid =
        network && (searches ? network->operands <= CG_MOST_OPERANDS : add_groups(network, groups));
    if (valid && searches)
        cg_add_steps(network);
    PyObject *result = valid              ? describe_steps(network)
                       : PyErr_Occurred() ? NULL
                                          : Py_NewRef(Py_None);
    free(network);
    return result;
}

/* Reads the first four arguments of weigh_steps and compute_steps. A failure sets an exception. */
static cg_network *read_network(PyObject *const *arguments, cg_step_runner *runner) {
    PyObject *labels, *types, *steps, *operands = arguments[1], *out = arguments[2];
    int number, mode;
    cg_clear(runner, sizeof *runner);
    if (!PyArg_ParseTuple(arguments[0], "SSiO!ii", &labels, &types, &number, &PyTuple_Type, &steps,
                          &mode, &runner->options.threads))
        return NULL;
    runner->options.mode = (cg_mode)mode;
    runner->machine = cg_defaults.machine;
    const long result_type = PyLong_AsLong(arguments[3]);
    const bool valid = runner->machine && result_type >= 0 && PyTuple_Check(operands) &&
                       PyArray_Check(out) && PyBytes_Size(types) == PyTuple_Size(operands);
    cg_network *network = valid ? new_network(operands, labels, number, CG_IN_C_ORDER) : NULL;
    if (network) { /* numpy has no number of its own for bfloat16 */
        for (int i = 0; i < network->operands; i++)
            network->tensors[i].type = (cg_type)PyBytes_AsString(types)[i];
        network->result.type = (cg_type)result_type;
        if (cg_aim_at(network, (PyArrayObject *)out) && add_groups(network, steps))
            return network;
    }
    free(network);
    if (!PyErr_Occurred()) /* these arrays have been planned for, so nothing else can fail */
        PyErr_SetString(valid ? PyExc_MemoryError : PyExc_TypeError, "cannot set up these steps");
    return NULL;
}

PyObject *cg_weigh_steps(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 4)
        return PyErr_Format(PyExc_TypeError, "needs four arguments");
    cg_step_runner runner;
    cg_network *network = read_network(arguments, &runner);
    if (!network)
        return NULL;
    const cg_decision decision = cg_decide_on_own_einsum(network, &runner.options);
    free(network);
    return Py_BuildValue("NI", PyBool_FromLong(decision.verdict == CG_TAKEN), decision.by_numpy);
}

PyObject *cg_compute_steps(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 8)
        return PyErr_Format(PyExc_TypeError, "needs eight arguments");
    cg_step_runner runner;
    cg_network *network = read_network(arguments, &runner);
    if (!network)
        return NULL;
    runner.by_numpy = (unsigned)PyLong_AsUnsignedLong(arguments[4]);
    runner.loop = cg_call_with_out;
    runner.self = arguments[5];
    runner.guards = arguments[6] == Py_True;
    runner.adds = arguments[7] == Py_True;
    PyArrayObject *result = PyErr_Occurred() ? NULL : cg_run_steps(network, &runner);
    free(network);
    Py_XDECREF((PyObject *)result);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(result != NULL);
}
