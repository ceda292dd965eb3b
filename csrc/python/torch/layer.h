/* The short way from a converted layer to the core. */
#ifndef CG_TORCH_LAYER_H
#define CG_TORCH_LAYER_H

#include "python/bridge.h"

/* set_up_layers(Tensor, Parameter, address of at::get_num_threads) turns that way on. */
PyObject *cg_set_up_layers(PyObject *module, PyObject *arguments);
/* run_layer(input, contents, bias, mode) returns input @ b + bias as a new tensor, or None if the
 * call is not plain. `contents` is b's `for_shortcut`, and `mode` a cg_mode or None. */
PyObject *cg_run_layer(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

#endif
