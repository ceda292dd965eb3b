/* Finds the operands and the labels of a plain call of einsum, tensordot or dot. */
#include "python/einsum/reading.h"

#include "python/accelerate/choice.h"

bool cg_find_operands(cg_einsum_call *c) {
    const bool named = PyUnicode_Check(c->values[0]);
    c->operands = 0;
    for (Py_ssize_t i = named; i < c->count - !named; i += named ? 1 : 2) {
        if (!PyArray_Check(c->values[i]) || c->operands == NPY_MAXARGS - 1)
            return false;
        c->arrays[c->operands++] = (PyArrayObject *)c->values[i];
    }
    return true;
}

PyObject *cg_form_of(const cg_einsum_call *c) {
    if (PyUnicode_Check(c->values[0]))
        return Py_NewRef(c->values[0]);
    PyObject *form = PyTuple_New((c->count + 1) / 2);
    for (Py_ssize_t i = 0; form && 2 * i < c->count; i++) {
        PyObject *sublist = c->values[cg_min(2 * i + 1, c->count - 1)];
        const bool plain = PyList_CheckExact(sublist) || PyTuple_CheckExact(sublist);
        PyObject *tuple = plain ? PySequence_Tuple(sublist) : NULL;
        /* 1.0 and True equal 1, and numpy refuses them. */
        for (Py_ssize_t j = 0; tuple && j < PyTuple_Size(tuple); j++) {
            PyObject *item = PyTuple_GetItem(tuple, j);
            if (!PyLong_CheckExact(item) && item != Py_Ellipsis && !PyArray_IsScalar(item, Integer))
                Py_CLEAR(tuple);
        }
        if (tuple)
            PyTuple_SetItem(form, i, tuple);
        else
            Py_CLEAR(form);
    }
    return form;
}

/* numpy 1 goes by the value of an operand without axes when it chooses among types. */
bool cg_is_plain_einsum(const cg_einsum_call *c) {
    PyArrayObject *out = (PyArrayObject *)c->out;
    bool plain =
        !out || (PyArray_CheckExact(c->out) && PyArray_ISBEHAVED(out) && PyArray_ISONESEGMENT(out));
    bool has_scalar = false, has_two_types = false;
    for (int i = 0; plain && i < c->operands; i++) {
        plain = !out || !cg_arrays_may_overlap(out, c->arrays[i]);
        has_scalar |= !PyArray_NDIM(c->arrays[i]);
        has_two_types |= PyArray_TYPE(c->arrays[i]) != PyArray_TYPE(c->arrays[0]);
    }
    return plain && !(has_scalar && has_two_types);
}

uint64_t cg_mix_einsum(uint64_t key, const cg_einsum_call *c, PyObject *form, bool is_plain) {
    key = cg_mix_pair(cg_mix(cg_mix(key, PyObject_Hash(form)), is_plain), c->arrays);
    for (int i = 0; i < c->operands; i++)
        key = cg_mix_array(key, c->arrays[i]);
    return is_plain && c->out ? cg_mix_array(key, (PyArrayObject *)c->out) : key;
}

PyObject *cg_read_labels(const cg_einsum_call *c, PyObject *form, PyObject *numbered) {
    char ranks[CG_MOST_OPERANDS];
    for (int i = 0; i < c->operands; i++)
        ranks[i] = (char)PyArray_NDIM(c->arrays[i]);
    PyObject *key = PyBytes_FromStringAndSize(ranks, c->operands);
    PyObject *labels = key ? PyObject_CallFunctionObjArgs(numbered, form, key, NULL) : NULL;
    Py_XDECREF(key);
    return labels;
}

cg_network *cg_network_of_einsum(const cg_einsum_call *c, PyObject *labels, int number,
                                 cg_result_order order) {
    const char *numbers = labels && labels != Py_None ? PyBytes_AsString(labels) : NULL;
    return numbers ? cg_new_network(c->arrays, c->operands, (const unsigned char *)numbers, number,
                                    order)
                   : NULL;
}

bool cg_aim_at_out(cg_network *network, const cg_einsum_call *c) {
    PyArrayObject *out = (PyArrayObject *)c->out;
    return !out || (PyArray_TYPE(out) == network->number && cg_aim_at(network, out));
}

static bool read_axis(PyObject *value, int rank, int *axis) {
    int overflow = 0;
    const long long given =
        PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : rank;
    *axis = (int)(given < 0 ? given + rank : given);
    return !overflow && given >= -rank && given < rank;
}

static bool is_list(PyObject *value) {
    return PyTuple_CheckExact(value) || PyList_CheckExact(value);
}

static PyObject *item_of(PyObject *list, Py_ssize_t index) {
    return (PyTuple_CheckExact(list) ? PyTuple_GetItem : PyList_GetItem)(list, index);
}

/* Returns their count, or -1 for anything but an axis or a list of axes. */
static int read_side(PyObject *side, int rank, int *axes) {
    const Py_ssize_t count = is_list(side) ? PyObject_Size(side) : 1;
    bool valid = count <= rank;
    for (Py_ssize_t i = 0; valid && i < count; i++)
        valid = read_axis(is_list(side) ? item_of(side, i) : side, rank, &axes[i]);
    return valid ? (int)count : -1;
}

static bool read_axes(cg_tensordot_call *c, PyObject *axes) {
    const int ranks[] = {PyArray_NDIM(c->arrays[0]), PyArray_NDIM(c->arrays[1])};
    if (axes && is_list(axes) && PyObject_Size(axes) == 2) {
        c->count = read_side(item_of(axes, 0), ranks[0], c->summed[0]);
        return c->count >= 0 && c->count == read_side(item_of(axes, 1), ranks[1], c->summed[1]);
    }
    int overflow = 0;
    const long long count = !axes ? 2
                            : PyLong_CheckExact(axes)
                                ? PyLong_AsLongLongAndOverflow(axes, &overflow)
                                : -1;
    if (count < 0 || count > cg_min(ranks[0], ranks[1]))
        return false;
    for (c->count = 0; c->count < count; c->count++) {
        c->summed[0][c->count] = ranks[0] - (int)count + c->count;
        c->summed[1][c->count] = c->count;
    }
    return true;
}

/* Numbers the axes as cg_new_network takes them. Returns false if one is summed twice, or sizes
 * differ. */
static bool list_labels(cg_tensordot_call *c) {
    enum { NONE = UINT8_MAX };
    const int first = PyArray_NDIM(c->arrays[0]), all = first + PyArray_NDIM(c->arrays[1]);
    const int kept = all - 2 * c->count;
    if (all > CG_LABELS)
        return false;
    memset(c->labels, NONE, (size_t)all);
    for (int i = 0; i < c->count; i++) {
        unsigned char *of_a = &c->labels[c->summed[0][i]],
                      *of_b = &c->labels[first + c->summed[1][i]];
        if (*of_a != NONE || *of_b != NONE ||
            PyArray_DIM(c->arrays[0], c->summed[0][i]) !=
                PyArray_DIM(c->arrays[1], c->summed[1][i]))
            return false;
        *of_a = *of_b = (unsigned char)(kept + i);
    }
    c->labels[all] = 0;
    for (int i = 0; i < all; i++)
        if (c->labels[i] == NONE)
            c->labels[i] = c->labels[all]++;
    return true;
}

bool cg_read_tensordot(cg_tensordot_call *c, PyObject *axes) {
    return read_axes(c, axes) && list_labels(c);
}

bool cg_read_dot(cg_tensordot_call *c) {
    c->count = 1;
    c->summed[0][0] = PyArray_NDIM(c->arrays[0]) - 1;
    c->summed[1][0] = PyArray_NDIM(c->arrays[1]) - 2;
    return list_labels(c);
}
