"""How the weights of a quantised `b` are stored on a device. kernels/weights.cl has a drawing."""

from __future__ import annotations

import math
from typing import NamedTuple

from ...._base._dtypes import DType

PANEL_COLUMNS, BRICK_DEPTH = 16, 64


class Coding(NamedTuple):
    bits: int
    zero: int  # the stored value that stands for the integer 0
    group: int  # terms that share a scale; 0 for a whole column
    sides: DType  # of the scales and the offsets
    has_offsets: bool
    halves: tuple[str, ...] = ()  # the half types whose range holds its weights

    @property
    def sides_bytes(self) -> int:
        """What one column of a group takes."""
        return self.sides.itemsize * (1 + self.has_offsets)

    @property
    def width(self) -> float:
        """The bytes of one weight, with its share of the sides."""
        return self.bits / 8 + (self.group and self.sides_bytes / self.group)

    @property
    def lane_words(self) -> int:
        """The registers that a lane of kernels/decode.cl needs for a brick. Offsets count twice."""
        sets = BRICK_DEPTH // math.gcd(self.group, BRICK_DEPTH)
        return self.bits + sets * self.sides_bytes // 2 * (1 + self.has_offsets)

    def depth(self, k: int) -> int:
        """Count the terms in whole bricks."""
        return -(-k // BRICK_DEPTH) * BRICK_DEPTH

    def groups(self, k: int) -> int:
        """Count the groups that those bricks touch."""
        return -(-self.depth(k) // self.group) if self.group else 1

    def pitch(self, k: int) -> int:
        """Return a column's room, counted in weights. Each panel then starts on a cache line."""
        sides = self.groups(k) * self.sides_bytes * 8 // self.bits
        return self.depth(k) + -(-sides // 16) * 16
