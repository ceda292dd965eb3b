"""The front: checks a call's arguments, once, and turns them into a `Problem`."""

from ._aliasing import without_aliases
from ._operands import any_lazy, as_array, build, matrix

__all__ = ["any_lazy", "as_array", "build", "matrix", "without_aliases"]
