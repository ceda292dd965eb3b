"""Builds the C core as a cffi extension, and links the same objects into the C library.

flags.mk says which files there are, and which flags each gets.
"""

from __future__ import annotations

import functools
import os
import re
import runpy
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    # `python -m build` finds this file before the package of that name: hand over to the package.
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    runpy.run_module("build", run_name="__main__", alter_sys=True)
    sys.exit()

import cffi
import numpy
from setuptools import Extension
from setuptools.command.build_ext import build_ext, new_compiler
from setuptools.errors import PlatformError

# What Python sees of the core. cffi reads these without their preprocessor lines.
HEADERS = [
    Path("csrc", name)
    for name in (
        "core/types.h",
        "core/activation.h",
        "core/fullness.h",
        "core/quantised.h",
        "core/problem.h",
        "core/rules.h",
        "distances/distances.h",
        "machine/machine.h",
        "search/search.h",
        "kernels/catalogue.h",
        "machine/features.h",
        "machine/microarch.h",
        "plan/tuning.h",
        "pack/packed.h",
        "drivers/gemm.h",
        "lab/lab.h",
        "python/calls.h",
        "python/releases.h",
    )
]

PUBLIC_HEADER = Path("csrc/include/cachegemm.h")
THREAD_COUNT = "int cachegemm_get_num_threads(void); void cachegemm_set_num_threads(int);"

# One abi3 build serves every Python from 3.11 on, but for free-threaded ones, which lack that ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

DESCRIPTION = Path("flags.mk")
ARCHITECTURES = {"aarch64": "arm64", "amd64": "x86_64"}  # other names for the two
IMPORT_LIBRARY = "cachegemm.lib"  # which a program on Windows links with, to use the DLL


def read_description() -> dict[str, str]:
    text = DESCRIPTION.read_text("utf-8").replace("\\\n", " ")
    return dict(re.findall(r"^([\w.]+) =(.*)", text, flags=re.MULTILINE))


VARIABLES = read_description()


def words(name: str) -> list[str]:
    """Return a variable of flags.mk, expanded as make would."""
    return re.sub(r"\$\((.+?)\)", lambda used: " ".join(words(used[1])), VARIABLES[name]).split()


def belongs(source: Path, group: str) -> bool:
    return any(fnmatchcase(source.as_posix(), x.replace("%", "*")) for x in words(f"{group}.files"))


class Target:
    """The system and the architectures to build for, from a name such as x86_64-linux-gnu."""

    def __init__(self, triple: str) -> None:
        if re.search("darwin|macos", triple):
            self.system = "macos"
        elif triple.startswith("x86_64-") and triple.endswith("-windows-gnu"):
            self.system = "windows"
        elif re.search("windows|mingw", triple):
            raise PlatformError(
                f"CC builds for {triple}, but on Windows cachegemm needs clang for "
                "x86_64-windows-gnu. Unset CC, and the build brings its own."
            )
        else:
            self.system = "linux"
        # On macOS there may be two, and neither the compiler's default.
        flags = os.environ.get("ARCHFLAGS") or sysconfig.get_config_var("CFLAGS") or ""
        names = re.findall(r"-arch\s+(\w+)", flags)
        self.architectures = {ARCHITECTURES.get(x, x) for x in names or triple.split("-")[:1]}

    def words(self, name: str) -> list[str]:
        return words(f"{self.system}.{name}")

    def sources(self) -> list[Path]:
        """List the files to compile. The slow ones go first, so that no core idles at the end."""
        foreign = set(ARCHITECTURES.values()) - self.architectures
        found = [x for x in Path("csrc").rglob("*.c") if not any(belongs(x, y) for y in foreign)]
        return sorted(found, key=lambda x: (x.parent.name != "x86", x.parts[1] != "kernels", x))

    def file_flags(self, source: Path) -> list[str]:
        groups = [group for group in words("FLAG_GROUPS") if belongs(source, group)]
        flags = [flag for group in groups for flag in words(f"{group}.flags")]
        if self.system == "windows" and "-O3" in flags:  # which zig would lower to -O2
            flags.insert(flags.index("-O3"), "-Xclang")
        for name in self.architectures:
            if len(self.architectures) > 1 and belongs(source, name):
                return [word for flag in flags for word in (f"-Xarch_{name}", flag)]
        return flags


def from_environment(name: str) -> list[str]:
    """Split a variable such as CFLAGS into words. On Windows a backslash is part of a path."""
    text = os.environ.get(name, "")
    return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)


def zig() -> list[str]:
    """Return the command of the compiler that pyproject.toml requires on Windows."""
    if sysconfig.get_platform() != "win-amd64":
        raise PlatformError("On Windows, cachegemm needs a Python for x86-64.")
    package = find_spec("ziglang")
    if package is None or package.origin is None:
        raise PlatformError("On Windows, cachegemm is compiled by zig: pip install ziglang")
    # Without a target, zig would use every instruction of the CPU that it runs on.
    return [str(Path(package.origin).with_name("zig.exe")), "cc", "-target", "x86_64-windows-gnu"]


def is_current(target: Path) -> bool:
    """Tell whether an object is newer than all the files that the compiler read for it."""
    try:
        rule = os.fsdecode(target.with_suffix(".d").read_bytes()).partition(": ")[2]
        read = [x.replace("\\ ", " ") for x in re.findall(r"(?:\\ |\S)+", rule) if x != "\\"]
        newest = max(map(os.path.getmtime, ["build.py", DESCRIPTION, *read]))
        return newest <= target.stat().st_mtime
    except FileNotFoundError:
        return False


class BuildCore(build_ext):
    """Compiles the files side by side, and only those that are older than what they include."""

    @functools.cached_property
    def command(self) -> list[str]:
        """The compiler that the user names, or else ours on Windows and Python's elsewhere."""
        if named := from_environment("CC"):
            return named
        return zig() if os.name == "nt" else shlex.split(sysconfig.get_config_var("CC"))

    @functools.cached_property
    def target(self) -> Target:
        try:
            triple = subprocess.check_output([*self.command, "-dumpmachine"], text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise PlatformError(
                f"cachegemm needs gcc or clang, and {self.command[0]} does not run as one: {error}"
            ) from None
        return Target(triple.strip())

    def build_extension(self, ext: Extension) -> None:
        if self.target.system == "windows":
            self.use_clang_for_windows()
        self.optional_flags = [flag for flag in words("OPTIONAL_FLAGS") if self.accepts(flag)]
        sources = self.target.sources()
        with ThreadPoolExecutor(self.parallel or os.cpu_count()) as pool:
            bindings = pool.submit(self.compile_bindings, ext)
            objects = dict(zip(sources, pool.map(self.compile_core, sources), strict=True))
        for_python = [x for source, x in objects.items() if not belongs(source, "library")]
        self.link_extension(ext, [bindings.result(), *for_python])
        self.link_library([x for source, x in objects.items() if not belongs(source, "extension")])

    def use_clang_for_windows(self) -> None:
        """Replace setuptools' choice, which is Visual Studio: that has no vector extensions."""
        chosen, self.compiler = self.compiler, new_compiler(compiler="unix")
        self.compiler.macros, self.compiler.include_dirs = chosen.macros, chosen.include_dirs
        self.compiler.library_dirs = chosen.library_dirs
        # Before 3.12, Python's headers define this only for Visual Studio.
        self.compiler.define_macro("MS_WIN64", "")
        self.compiler.set_executables(
            compiler_so=[*self.command, *from_environment("CPPFLAGS")],
            linker_so=[*self.command, "-shared", *from_environment("LDFLAGS")],
        )

    def accepts(self, flag: str) -> bool:
        source = Path(self.build_temp, "probe.c")
        source.write_text("int x;")
        options = ["-Werror", flag, "-c", str(source), "-o", str(source.with_suffix(".o"))]
        return not subprocess.run(
            [*self.compiler.compiler_so, *options], capture_output=True
        ).returncode

    def compile_bindings(self, ext: Extension) -> str:
        """Compile the file that cffi wrote."""
        macros = [f"-D{name}" if x is None else f"-D{name}={x}" for name, x in ext.define_macros]
        return self.compile(
            ext.sources[0],
            [".", "csrc"],
            [*macros, "-g0", "-O1", "-w", "-MMD", *self.target.words("flags")],
        )

    def compile_core(self, source: Path) -> str:
        flags = [*words("LANGUAGE_FLAGS"), *words("CODE_FLAGS"), *self.target.words("flags")]
        flags += [*self.optional_flags, "-MMD", *words("SYMBOL_FLAGS")]
        flags += self.target.file_flags(source)
        flags += from_environment("CFLAGS")  # last, so that they win
        return self.compile(source.as_posix(), ["csrc", numpy.get_include()], flags)

    def compile(self, source: str, folders: list[str], flags: list[str]) -> str:
        (target,) = self.compiler.object_filenames([source], output_dir=self.build_temp)
        if self.force or not is_current(Path(target)):
            self.compiler.compile(
                [source], self.build_temp, include_dirs=folders, extra_postargs=flags
            )
        return str(target)

    def link_extension(self, ext: Extension, objects: list[str]) -> None:
        flags, libraries = self.target.words("link"), self.get_libraries(ext)
        if self.target.system == "windows":
            libraries = ["python3" if STABLE_ABI else f"python3{sys.version_info.minor}t"]
            flags += [f"-Wl,--out-implib,{Path(self.build_temp, 'extension.lib')}"]  # not shipped
        path = self.get_ext_fullpath(ext.name)
        self.compiler.link_shared_object(objects, path, libraries=libraries, extra_postargs=flags)

    def link_library(self, objects: list[str]) -> None:
        """Link with the compiler's command: Python's would add its search paths, or libpython."""
        header, library, *import_library = self.shipped()
        for path in (library, header):
            self.mkpath(os.path.dirname(path))
        flags = [*self.target.words("library_link"), *from_environment("LDFLAGS")]
        flags += [f"-Wl,--out-implib,{path}" for path in import_library]
        link = [*self.compiler.compiler_so, *flags, *objects, *self.target.words("link")]
        self.spawn([*link, "-o", library])
        self.copy_file(str(PUBLIC_HEADER), header)

    def shipped(self) -> dict[str, str]:
        """Map the header and the library from where they are built to where they go in place."""
        names = [f"include/{PUBLIC_HEADER.name}", f"lib/{self.target.words('library')[0]}"]
        names += [f"lib/{IMPORT_LIBRARY}"] if self.target.system == "windows" else []
        return {str(Path(self.build_lib, "cachegemm", x)): f"src/cachegemm/{x}" for x in names}

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        for built, in_place in self.shipped().items():
            self.mkpath(os.path.dirname(in_place))
            self.copy_file(built, in_place)

    def get_outputs(self) -> list[str]:
        return sorted({*super().get_outputs(), *self.shipped()})

    def get_output_mapping(self) -> dict[str, str]:
        return super().get_output_mapping() | (self.shipped() if self.inplace else {})


ffibuilder = cffi.FFI()
ffibuilder.cdef(THREAD_COUNT)
for header in HEADERS:
    lines = header.read_text("utf-8").splitlines()
    ffibuilder.cdef("\n".join(line for line in lines if not line.startswith("#")))
ffibuilder.set_source(
    "cachegemm._cachegemm_core",
    "\n".join(
        f'#include "{header.as_posix()}"'
        for header in [PUBLIC_HEADER, *HEADERS, Path("csrc/python/module.h")]
    ),
    define_macros=[("Py_LIMITED_API", "0x030b0000")] if STABLE_ABI else [],
    py_limited_api=STABLE_ABI,
)
