"""Runs a torch model's linear layers on packed weights, and saves and loads such models."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'cachegemm.torch needs torch: pip install "cachegemm[torch]"', name=error.name
    ) from error

from ._convert import convert
from ._files import load, save

# Stored pickles find these five here.
from ._layers import _blank_layer as _blank_layer
from ._layers import _PackedLinear as _PackedLinear
from ._stored import _Form as _Form
from ._stored import _Stored as _Stored
from ._weight import _weight_of as _weight_of

__all__ = ["convert", "load", "save"]
