/* The defaults and the type rules live in Python. This keeps what the shortcut needs of them. */
#define NO_IMPORT_ARRAY
#include "python/bridge.h"

cg_settings cg_defaults;

/* Python keeps these objects for good, since another thread may be using an earlier one. */
PyObject *cg_configure(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long machine;
    int mode;
    cg_settings fresh;
    if (!PyArg_ParseTuple(arguments, "KiOO", &machine, &mode, &fresh.type_rules,
                          &fresh.packed_type))
        return NULL;
    fresh.machine = (const cg_machine *)machine;
    fresh.mode = (cg_mode)mode;
    cg_defaults = fresh;
    return Py_NewRef(Py_None);
}

typedef struct {
    cg_question question;
    cg_answer answer;
    PyObject *owner; /* of every object that the two name */
} memory;

static bool is_same(const cg_question *x, const cg_question *y) {
    return x->a == y->a && x->b == y->b && x->out == y->out && x->bias == y->bias &&
           x->asked == y->asked && x->like_numpy == y->like_numpy;
}

static PyObject *or_none(PyObject *object) {
    return object ? object : Py_None;
}

static bool ask_python(const cg_question *q, memory *fresh) {
    PyObject *asking = Py_BuildValue("OOOOOi", q->a, q->b, or_none(q->out), or_none(q->bias),
                                     or_none(q->asked), q->like_numpy);
    PyObject *reply = asking ? PyObject_CallObject(cg_defaults.type_rules, asking) : NULL;
    cg_answer *x = &fresh->answer;
    fresh->question = *q;
    fresh->owner = NULL;
    if (reply && PyArg_ParseTuple(reply, "Oiiiiii", &x->result, &x->a, &x->b, &x->out, &x->bias,
                                  &x->sum, &x->scale))
        fresh->owner = PyTuple_Pack(2, asking, reply);
    Py_XDECREF(asking);
    Py_XDECREF(reply);
    return fresh->owner;
}

const cg_answer *cg_ask_types(const cg_question *question) {
    enum { REMEMBERED = 16 };
    static memory known[REMEMBERED];
    static int oldest;
    for (;;) {
        for (const memory *x = known; x < known + REMEMBERED; x++)
            if (is_same(&x->question, question))
                return &x->answer;
        memory fresh;
        if (!ask_python(question, &fresh))
            return NULL;
        PyObject *dropped = known[oldest].owner;
        known[oldest] = fresh;
        oldest = (oldest + 1) % REMEMBERED;
        Py_XDECREF(dropped); /* which may run Python, so the answer is looked up afresh */
    }
}
