"""The host's side of the structs and constants that the kernels take (see kernels/job.cl)."""

from __future__ import annotations

import itertools
import struct
from typing import NamedTuple

from ...._base._problem import DEVICE_METRICS

NO_TYPE = -1
IN_JOB = -2  # in place of the type of a bias that is one number
# A launch runs if the verdict of a scan has its gate's bit. The last two are those of mode "fast".
UNGATED, ORDINARY, EXTREME = 0, 1, 2
ACTIVATIONS = {None: 0, "relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4, "sigmoid": 5, "tanh": 6}
ACTIVATIONS["residue"] = -1  # what becomes of a sum of residues
CONSTANTS = {
    "NO_TYPE": f"({NO_TYPE})",
    "IN_JOB": f"({IN_JOB})",
    "UNGATED": UNGATED,
    "EXTREME": EXTREME,
    **{name.upper(): code for name, code in ACTIVATIONS.items() if name},
}
# A search's epilogues: the points that share a result, and the metric if it measures them too.
MAXIMA = dict(zip(itertools.count(-2, -1), itertools.product((8, 32), (None, *DEVICE_METRICS))))


def maxima_of(size: int, metric: str | None) -> str:
    return f"maxima of {size} {metric}"


ACTIVATIONS |= {maxima_of(*x): code for code, x in MAXIMA.items()}

# Three factors, six layouts, seven integers of its own, the form and the schedule.
JOB = struct.Struct("=16s16s16s 24q 7i 7i 6i")
FACTOR_BYTES = 48
_SIDES, _SCHEDULE = struct.Struct("=2i"), struct.Struct("=6i")
_SIDES_START = FACTOR_BYTES + struct.calcsize("=24q")
MOVE = struct.Struct("=8q q 2i")
TWO_VIEWS = struct.Struct("=8q 2i")
SEARCH = struct.Struct("=12q 6q 3d 9i 4x")
SPREAD = struct.Struct("=8q 4i")
MEASURE_FULLNESS = struct.Struct("=4q 4i")
COMPARE = struct.Struct("=2i")
MEASURE = struct.Struct("=4q 3i 4x")
MOST_AXES, FLAT_TURNS = 32, 4  # of kernels/permute.cl: its axes, and a work-item's words
PERMUTATION = struct.Struct(f"=4q 2i {3 * MOST_AXES}q")
RESET, VERDICT_BYTES = struct.pack("=i", ORDINARY), 8


class WithFactors(bytes):
    """A `Job` whose factors are the caller's, so that a replay may put in others."""


def resized(job: bytes, m: int, n: int, schedule: tuple[int, ...]) -> bytes:
    between = job[_SIDES_START + _SIDES.size : -_SCHEDULE.size]
    return b"".join((job[:_SIDES_START], _SIDES.pack(m, n), between, _SCHEDULE.pack(*schedule[:6])))


class Form(NamedTuple):
    result_type: int
    bias_type: int
    alphas_type: int
    reads_out: bool
    activation: int
    resumes: bool
    suspends: bool
