"""Lets threadpoolctl list and limit the thread pool, and that of a preloaded C library."""

from __future__ import annotations

from .._backends import cpu
from .._base._options import MAX_THREADS


def register() -> None:
    """Tell threadpoolctl about the pool, if it is installed.

    It has no way to discover a library later, so it is imported now, in a few milliseconds.
    """
    try:
        from threadpoolctl import LibController, register
    except ImportError:  # not installed, or older than 3.2
        return

    class Controller(LibController):  # type: ignore[misc]
        user_api = "blas"  # so that code which limits BLAS around its own workers limits us too
        internal_api = "cachegemm"
        filename_prefixes: tuple[str, ...] = ("_cachegemm_core",)
        check_symbols = ("cachegemm_get_num_threads",)

        def get_num_threads(self) -> int:
            return cpu.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            cpu.set_num_threads(min(max(num_threads, 1), MAX_THREADS))

        def get_version(self) -> None:
            return None  # reading the package metadata would slow every listing

    class LibraryController(Controller):
        internal_api = "libcachegemm"
        filename_prefixes = ("libcachegemm", "cachegemm.dll")

        def get_num_threads(self) -> int:
            return int(self.dynlib.cachegemm_get_num_threads())

        def set_num_threads(self, num_threads: int) -> None:
            self.dynlib.cachegemm_set_num_threads(min(num_threads, MAX_THREADS))

    register(Controller)
    register(LibraryController)
