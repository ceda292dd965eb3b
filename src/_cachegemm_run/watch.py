"""Waits for the program to import numpy, and calls `accelerate` before that import returns."""

from __future__ import annotations

import os
import sys

from . import say

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    from .report import Tally

# Importing cachegemm imports numpy, and `accelerate` can be called only when both have finished.
WATCHED = ("numpy", "cachegemm")


class _Watcher:
    """A finder for `sys.meta_path`, which leaves it when its work is done."""

    def __init__(self, mode: str | None, tally: Tally | None, speaks: bool) -> None:
        self.mode, self.tally, self.speaks = mode, tally, speaks
        self.loading = 0

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in WATCHED:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = spec.loader and _Loader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None

    def load(self, loader: Any, module: ModuleType) -> None:
        self.loading += 1
        try:
            loader.exec_module(module)
        finally:
            self.loading -= 1
        if not self.loading and self in sys.meta_path:
            sys.meta_path.remove(self)
            try:
                self.accelerate()
            except BaseException:
                sys.meta_path.insert(0, self)  # the import fails, and so must a second try
                raise

    def accelerate(self) -> None:
        """If this fails, the program can still run on numpy, unless it is promised bits."""
        import warnings

        mode = self.mode or os.environ.get("CACHEGEMM_MODE", "").strip().lower()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            try:
                import cachegemm
                from cachegemm._integrations.accelerate import _hooks

                if cachegemm.accelerate(mode=self.mode).mode == "reproducible":
                    from . import unreached

                    unreached.watch(self.speaks)
                if self.tally:
                    self.tally.start(_hooks.start_tally)
                remarks = [str(warning.message) for warning in caught]
            except Exception as error:
                if mode not in ("", "standard", "fast"):
                    raise RuntimeError(
                        f"mode {mode!r} cannot be kept, since cachegemm failed to start: {error}"
                    ) from error
                remarks = [f"numpy runs every product, since cachegemm failed to start: {error}"]
        for remark in remarks if self.speaks else ():
            say(f"cachegemm: warning: {remark}")


class _Loader:
    """Passes for a module's own loader, until the module runs."""

    def __init__(self, loader: Any, watcher: _Watcher) -> None:
        self._loader, self._watcher = loader, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._watcher.load(self._loader, module)


def start(mode: str, folder: str, first_process: str) -> None:
    is_first = first_process == str(os.getpid())
    tally = None
    if folder:
        from .report import Tally

        tally = Tally(folder, is_first)
    watcher = _Watcher(mode or None, tally, speaks=is_first)
    if "numpy" in sys.modules:  # a .pth file has imported it
        try:
            watcher.accelerate()
        except RuntimeError as error:  # which `site` would print, and then go on
            raise SystemExit(f"cachegemm: error: {error}") from None
    else:
        sys.meta_path.insert(0, watcher)
