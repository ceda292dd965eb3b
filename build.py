"""Builds the C core as a cffi extension, and links the same objects into the C library."""

from __future__ import annotations

import os
import platform
import re
import runpy
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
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
from setuptools.command.build_ext import build_ext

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

# The folders of csrc that only the extension has, and those that only the C library has.
FOR_PYTHON, FOR_C = ("python", "lab"), ("library", "blas")
# Both export the thread count's functions, and each has to call its own if the other is preloaded.
OWN_SYMBOLS = [] if sys.platform == "darwin" else ["-Wl,-Bsymbolic-functions"]
if sys.platform == "darwin":
    LIBRARY = "libcachegemm.dylib"
    LIBRARY_FLAGS = ["-dynamiclib", "-install_name", f"@rpath/{LIBRARY}"]
    LIBRARY_FLAGS += [f"-Wl,-U,_{name}" for name in ("xerbla_", "cblas_xerbla", "RowMajorStrg")]
else:
    LIBRARY = "libcachegemm.so"
    # nodelete: dlclose must not unmap the code in which idle workers wait.
    LIBRARY_FLAGS = ["-shared", f"-Wl,-soname,{LIBRARY},-z,nodelete", *OWN_SYMBOLS]
SHIPPED = [Path("lib", LIBRARY), Path("include", PUBLIC_HEADER.name)]  # within the package

# One abi3 build serves every Python from 3.11 on, but for free-threaded ones, which lack that ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

# Contraction would fuse multiply-adds at the compiler's whim; the kernels write each one out.
FLAGS = [
    "-std=c11",
    "-D_GNU_SOURCE",
    "-O2",
    "-g0",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fwrapv",  # as tuned: Python's own flags have it, but a CFLAGS variable replaces those
    "-falign-functions=64",  # or a loop's speed would change with the size of the code before it
    "-pthread",
]

# From Skylake to Cascade Lake, a loop loses a tenth of its speed if one of its branches happens to
# cross a 32-byte boundary. gcc and clang spell the cure differently.
ALIGNED_BRANCHES = ["-Wa,-mbranches-within-32B-boundaries", "-mbranches-within-32B-boundaries"]

# After a file's first comment: its own flags, and the architecture that it is for.
OWN_FLAGS = re.compile(r"^/\* Flags: (.*) \*/\n(?:#if defined\(__(\w+)__\))?", re.MULTILINE)
ARCHITECTURES = {"aarch64": "arm64", "amd64": "x86_64"}  # other names for the two


def targets() -> set[str]:
    """Name the architectures to build for. On macOS there may be two, and neither the host's."""
    flags = os.environ.get("ARCHFLAGS") or sysconfig.get_config_var("CFLAGS") or ""
    names = re.findall(r"-arch\s+(\w+)", flags) or [platform.machine()]
    return {ARCHITECTURES.get(name, name) for name in names}


def file_flags(source: Path) -> list[str]:
    """Return a file's own flags. On another architecture than its own, it compiles to nothing."""
    found = OWN_FLAGS.search(source.read_text())
    if found is None:
        return []
    flags, own = found[1].split(), ARCHITECTURES.get(found[2], found[2])
    if own is None or targets() == {own}:
        return flags
    return [word for flag in flags for word in (f"-Xarch_{own}", flag)] if own in targets() else []


def is_current(target: Path) -> bool:
    """Tell whether an object is newer than all the files that the compiler read for it."""
    try:
        read = target.with_suffix(".d").read_text().replace("\\\n", "").split()[1:]
        return max(map(os.path.getmtime, ["build.py", *read])) <= target.stat().st_mtime
    except FileNotFoundError:
        return False


class BuildCore(build_ext):
    """Compiles the files side by side, and only those that are older than what they include."""

    def build_extension(self, ext: Extension) -> None:
        self.branch_flags = [flag for flag in ALIGNED_BRANCHES if self.accepts(flag)][:1]
        sources = sorted(Path("csrc").rglob("*.c"))
        sources.sort(key=lambda path: (path.parent.name != "x86", path.parts[1] != "kernels"))
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # the slow ones go first
            objects = dict(zip(sources, pool.map(self.compile_file, sources), strict=True))
        ext.depends = ext.extra_objects = [x for s, x in objects.items() if s.parts[1] not in FOR_C]
        super().build_extension(ext)
        self.link_library([x for s, x in objects.items() if s.parts[1] not in FOR_PYTHON])

    def link_library(self, objects: list[str]) -> None:
        """Link with the compiler's command: Python's would add its search paths, or libpython."""
        library, header = self.shipped()
        for path in (library, header):
            self.mkpath(os.path.dirname(path))
        flags = [*LIBRARY_FLAGS, "-pthread", *shlex.split(os.environ.get("LDFLAGS", ""))]
        self.spawn([*self.compiler.compiler_so, *flags, *objects, "-lm", "-ldl", "-o", library])
        self.copy_file(str(PUBLIC_HEADER), header)

    def shipped(self) -> dict[str, str]:
        """Map the library and its header from where they are built to where they go in place."""
        return {str(Path(self.build_lib, "cachegemm", x)): f"src/cachegemm/{x}" for x in SHIPPED}

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        for built, in_place in self.shipped().items():
            self.mkpath(os.path.dirname(in_place))
            self.copy_file(built, in_place)

    def get_outputs(self) -> list[str]:
        return sorted({*super().get_outputs(), *self.shipped()})

    def get_output_mapping(self) -> dict[str, str]:
        return super().get_output_mapping() | (self.shipped() if self.inplace else {})

    def accepts(self, flag: str) -> bool:
        command = [*self.compiler.compiler_so, "-Werror", flag, "-xc", "-c", "-", "-o", os.devnull]
        return subprocess.run(command, input=b"int x;", capture_output=True).returncode == 0

    def compile_file(self, source: Path) -> str:
        (target,) = self.compiler.object_filenames([str(source)], output_dir=self.build_temp)
        if self.force or not is_current(Path(target)):
            # Hidden symbols call each other directly, and cannot clash with another library's.
            flags = [*FLAGS, *self.branch_flags, "-MMD", "-fvisibility=hidden", *file_flags(source)]
            flags += shlex.split(os.environ.get("CFLAGS", ""))  # last, so that they win
            self.compiler.compile(
                [str(source)],
                self.build_temp,
                include_dirs=["csrc", numpy.get_include()],
                extra_postargs=flags,
            )
        return str(target)


ffibuilder = cffi.FFI()
ffibuilder.cdef(THREAD_COUNT)
for header in HEADERS:
    lines = header.read_text().splitlines()
    ffibuilder.cdef("\n".join(line for line in lines if not line.startswith("#")))
ffibuilder.set_source(
    "cachegemm._cachegemm_core",
    "\n".join(
        f'#include "{header}"' for header in [PUBLIC_HEADER, *HEADERS, "csrc/python/module.h"]
    ),
    include_dirs=[".", "csrc"],
    libraries=["m", "dl"],
    extra_compile_args=["-g0", "-O1", "-w"],  # for the file that cffi writes
    extra_link_args=["-pthread", *OWN_SYMBOLS],
    define_macros=[("Py_LIMITED_API", "0x030b0000")] if STABLE_ABI else [],
    py_limited_api=STABLE_ABI,
)
