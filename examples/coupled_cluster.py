"""The ring term of the coupled-cluster doubles equations, from quantum chemistry."""

import numpy as np
from timing import compare, size_argument

import cachegemm

orbitals = size_argument(__doc__, "orbitals", 180)
occupied = max(orbitals // 12, 2)
virtual = max(orbitals // 2 - occupied, 2)
rng = np.random.default_rng(0)
amplitudes = rng.standard_normal((occupied, occupied, virtual, virtual)) / 100  # t[i, j, a, b]
integrals = rng.standard_normal((occupied, virtual, occupied, virtual))  # (kc|ld)

# Written as in the textbook. The order of the two products is found for us.
term = "ikac,kcld,ljdb->ijab"
ring, expected = compare(
    f"{occupied} occupied and {virtual} virtual orbitals",
    lambda: cachegemm.einsum(term, amplitudes, integrals, amplitudes),
    lambda: np.einsum(term, amplitudes, integrals, amplitudes, optimize=True),
)
assert np.allclose(ring, expected, rtol=0, atol=1e-12 * np.abs(expected).max())
