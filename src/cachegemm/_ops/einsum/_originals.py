"""numpy's own functions, kept from the import on, so that putting ours in their place is safe."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

dot: Callable[..., Any] = np.dot
tensordot: Callable[..., Any] = np.tensordot
einsum: Callable[..., Any] = np.einsum
# What einsum calls in the end, if no other library takes over and nothing is to be optimised.
plain_einsum: Callable[..., Any] = import_module("numpy._core.multiarray").c_einsum
