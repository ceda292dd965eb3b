"""The choices of `quantize` that every backend makes alike."""

from __future__ import annotations

import numpy as np

from ._dtypes import Array, DType

# The integers that a group's largest value may be mapped to; each group takes the one that leaves
# the least squared error. The first gives GGUF's scale, so no group is worse than there. The whole
# ones find the scale again for values that have been quantised before.
PEAKS = {4: (-8, -7.3, -8.6, -7), 8: (-127, -128)}
# Between these, float16 holds a scale to seven bits or more.
_HALF_SCALES = 2.0**-17, 2.0**15


def scale_type(peaks: Array, bits: int) -> DType:
    """Return the type of the scales, given each group's value of the largest magnitude."""
    if not np.isfinite(peaks).all():
        raise ValueError("b has a value that is not finite in float32, so it has no scale")
    with np.errstate(all="ignore"):
        sizes = np.abs(peaks[peaks != 0]) / (1 << bits - 1)
    fits_half = ((sizes >= _HALF_SCALES[0]) & (sizes <= _HALF_SCALES[1])).all()
    return np.dtype(np.float16 if fits_half else np.float32)
