"""numpy's own functions, kept from the import on, so that putting ours in their place is safe."""

from collections.abc import Callable
from typing import Any

import numpy as np

dot: Callable[..., Any] = np.dot
tensordot: Callable[..., Any] = np.tensordot
einsum: Callable[..., Any] = np.einsum
# This one skips the search for other libraries' overrides.
einsum_of_arrays: Callable[..., Any] = np.einsum.__wrapped__  # type: ignore[attr-defined]
