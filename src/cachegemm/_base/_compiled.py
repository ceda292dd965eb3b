"""Loads the C core. It is here at the bottom, since the rules of types and options are in it."""

from __future__ import annotations

from importlib import import_module
from typing import Any

module: Any = import_module("cachegemm._cachegemm_core")
ffi: Any = module.ffi
lib: Any = module.lib
