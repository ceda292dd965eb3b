"""Calls a function as soon as a module has been imported, before that import returns."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class Watcher:
    """A finder for `sys.meta_path`, which leaves it when its work is done.

    Where one of the modules imports another, it waits until the outer import has finished.
    """

    def __init__(self, names: tuple[str, ...], then: Callable[[], None]) -> None:
        self.names, self.then, self.loading = names, then, 0

    def start(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def stop(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.names or self not in sys.meta_path:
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
            self.stop()
            try:
                self.then()
            except BaseException:
                self.start()  # the import fails, and so must a second try
                raise


class _Loader:
    """Passes for a module's own loader, until the module runs."""

    def __init__(self, loader: Any, watcher: Watcher) -> None:
        self._loader, self._watcher = loader, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._watcher.load(self._loader, module)
