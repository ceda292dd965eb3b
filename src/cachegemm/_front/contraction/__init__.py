"""Turns the arguments of einsum, tensordot and dot into steps that are each one product.

A reader returns None for whatever it cannot serve, faults included. numpy then gets the call, and
so the errors are numpy's.
"""

from ._network import Labels, Network, from_axes, from_subscripts, sizes_of, spelled
from ._result import common_type, result_strides, step_types
from ._steps import Step, steps_of

__all__ = [
    "Labels",
    "Network",
    "Step",
    "common_type",
    "from_axes",
    "from_subscripts",
    "result_strides",
    "sizes_of",
    "spelled",
    "step_types",
    "steps_of",
]
