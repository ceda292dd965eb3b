"""Finds the program that a name stands for: a file, or else a command such as `pytest`.

It has to be one for this Python, since `cachegemm run` reaches no other.
"""

from __future__ import annotations

import os
import sys

# What a console script does. For -c, Python has put the working directory on the path.
ENTRY_POINT = """\
import sys
if not sys.flags.safe_path: del sys.path[0]
sys.argv[0] = {name!r}
sys.exit(__import__("pkgutil").resolve_name({target!r})())"""
HEAD_BYTES = 1024


class NotRunnableError(Exception):
    """Says why this Python cannot run a program."""


def _is_a_python(file: str) -> bool:
    return os.path.basename(file).lower().startswith("python")


def _is_this_python(file: str) -> bool:
    """A virtual environment has links to another Python, or copies of it, so the folder tells."""
    folder, own = (os.path.dirname(os.path.abspath(x)) for x in (file, sys.executable))
    name = os.path.basename(file).lower().removesuffix(".exe").rstrip("0123456789.")
    if name != "python" or not os.path.isfile(file) or not os.path.samefile(folder, own):
        return False
    return sys.prefix != sys.base_prefix or os.path.samefile(file, sys.executable)


def _on_path(name: str) -> str:
    import shutil

    return shutil.which(name) or name


class _Program:
    """A file that is to be run, and what its first line says about that."""

    def __init__(self, file: str) -> None:
        with open(file, "rb") as script:
            self.file, self.head = file, script.read(HEAD_BYTES)
        line = os.fsdecode(self.head[2:].partition(b"\n")[0]) if self.head[:2] == b"#!" else ""
        words = line.split()
        while words and (os.path.basename(words[0]) == "env" or words[0].startswith("-")):
            del words[0]
        self.interpreter, self.options = _on_path(words[0]) if words else "", words[1:]

    def suits_python(self) -> bool:
        """Tell a Python program from a compiled one, and from a script in another language."""
        if self.file.lower().endswith((".bat", ".cmd")):
            return False
        if _is_a_python(self.interpreter):
            return True
        import warnings
        import zipfile

        if zipfile.is_zipfile(self.file):  # as the launchers of console scripts are on Windows
            return True
        if b"\0" in self.head or not self.head.startswith(b"#!"):
            return b"\0" not in self.head
        with open(self.file, "rb") as script, warnings.catch_warnings(action="ignore"):
            try:  # Where Python's path is too long for the first line, pip starts it through sh.
                compile(script.read(), self.file, "exec")
            except (SyntaxError, ValueError):
                return False
        return True

    def as_executable(self) -> list[str]:
        if _is_this_python(self.file):
            return []
        stem, suffix = os.path.splitext(self.file)
        if suffix.lower() == ".exe" and os.path.isfile(script := f"{stem}-script.py"):  # conda's
            return [script]
        if not self.suits_python():
            raise NotRunnableError(f"{self.file} is neither a Python script nor {sys.executable}")
        return [self.file]

    def as_command(self) -> list[str]:
        """A command runs with the options that its first line gives Python."""
        return [*(self.options if _is_a_python(self.interpreter) else []), *self.as_executable()]


def _installed(name: str) -> list[str] | None:
    """Look among this Python's own commands, which need not be on the PATH."""
    import sysconfig

    for folder in sysconfig.get_path("scripts"), os.path.dirname(sys.executable):
        for file in filter(os.path.isfile, (os.path.join(folder, name + x) for x in ("", ".exe"))):
            program = _Program(file)
            if _is_this_python(program.interpreter) or not _is_a_python(program.interpreter):
                return program.as_command()
    from importlib.metadata import entry_points

    # A package in the user's folder, or in a base environment, has its scripts elsewhere.
    for entry in entry_points(group="console_scripts", name=name):
        return ["-c", ENTRY_POINT.format(name=name, target=f"{entry.module}:{entry.attr}")]
    return None


def _as_command(name: str) -> list[str]:
    import shutil

    if (arguments := _installed(name)) is not None:
        return arguments
    if not (file := shutil.which(name)):
        if name.endswith(".py") or os.path.exists(name):
            return [name]  # Python has the words for these
        raise NotRunnableError(f"there is no file or command {name!r}")
    program = _Program(file)
    arguments, interpreter = program.as_command(), program.interpreter
    if arguments and not _is_this_python(interpreter):
        raise NotRunnableError(
            f"{file} is run by {interpreter or 'another Python'}, but cachegemm is installed for "
            f"{sys.executable}; install both for one Python, or give the script's path"
        )
    return arguments


def resolve(name: str) -> list[str]:
    """Return the arguments that make Python run it. There are none if it names Python itself."""
    is_path = bool(os.path.dirname(name))
    if os.path.isdir(name):
        mains = (os.path.join(name, x) for x in ("__main__.py", "__main__.pyc"))
        return [name] if is_path or any(map(os.path.exists, mains)) else _as_command(name)
    if is_path and not os.path.exists(name) and os.path.isfile(f"{name}.exe"):
        name += ".exe"  # Windows lets a command's path go without it
    if os.path.isfile(name) and os.access(name, os.R_OK | os.X_OK):
        is_python = os.path.splitext(name)[1].startswith(".py")
        return [name] if is_python else _Program(name).as_executable()
    return [name] if is_path or os.path.exists(name) else _as_command(name)
