"""Asks the C core how many threads to use where the caller does not say."""

from __future__ import annotations

import os

from .._base import _options
from . import _caches
from ._native import lib


def available_cores() -> int:
    """Count the cores that the affinity mask and the container's quota allow."""
    return within_quota(lib.cg_allowed_cpus())


def within_quota(cores: int) -> int:
    return int(lib.cg_cpus_within_quota(os.fsencode(_caches.ROOT), cores))


def default_threads() -> int:
    count = int(lib.cg_threads_in_environment())
    if count < 0:
        raise ValueError(
            f"CACHEGEMM_NUM_THREADS must be an integer from 1 to {_options.MAX_THREADS}, "
            f"not {os.getenv('CACHEGEMM_NUM_THREADS')!r}"
        )
    return count or available_cores()
