"""The CUDA runtime, over cuda-bindings. This module imports without it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ....._base._errors import BackendUnavailableError

if TYPE_CHECKING:
    from ...._protocol import Replayer
    from .._engine import Stream

NAME = "cuda"


@contextmanager
def guarded() -> Iterator[None]:
    try:
        import_module("cuda.bindings.driver")
    except ImportError as error:
        raise BackendUnavailableError(
            'the CUDA backend needs cuda-bindings: pip install "cachegemm[cuda]"'
        ) from error
    from . import _calls

    with _calls.guarded():
        yield


def open_stream(device: Any, arrays: Mapping[str, Any]) -> Stream:
    from . import _streams

    return _streams.open_stream(arrays)


def replayers_for(array: Any) -> dict[type, Replayer]:
    from . import _replay

    return _replay.replayers(array)
