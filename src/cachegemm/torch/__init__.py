"""Runs a torch model's linear layers on packed weights, and saves and loads such models."""

try:
    from torch.nn.modules.module import register_module_module_registration_hook as _register
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'cachegemm.torch needs torch: pip install "cachegemm[torch]"', name=error.name
    ) from error

from ._convert import convert
from ._files import load, save

# Stored pickles find these five here.
from ._layers import _blank_layer as _blank_layer
from ._layers import _PackedLinear as _PackedLinear
from ._peft import unpack_module_to_save as _unpack_module_to_save
from ._stored import _Form as _Form
from ._stored import _Stored as _Stored
from ._weight import _weight_of as _weight_of

__all__ = ["convert", "load", "save"]

_register(_unpack_module_to_save)
