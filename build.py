"""Builds the C core as a cffi extension, with each kernel file's own instruction-set flags."""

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
        "include/cachegemm.h",
        "core/types.h",
        "core/activation.h",
        "core/quantised.h",
        "core/problem.h",
        "core/search.h",
        "machine/machine.h",
        "kernels/catalogue.h",
        "plan/tuning.h",
        "pack/packed.h",
        "drivers/gemm.h",
        "lab/lab.h",
        "python/calls.h",
    )
]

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
            ext.extra_objects = list(pool.map(self.compile_file, sources))
        ext.depends = ext.extra_objects
        super().build_extension(ext)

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
for header in HEADERS:
    lines = header.read_text().splitlines()
    ffibuilder.cdef("\n".join(line for line in lines if not line.startswith("#")))
ffibuilder.set_source(
    "cachegemm._cachegemm_core",
    "\n".join(f'#include "{header}"' for header in [*HEADERS, "csrc/python/keep_gil.h"]),
    include_dirs=[".", "csrc"],
    libraries=["m"],
    extra_compile_args=["-g0"],
    extra_link_args=["-pthread"],
    define_macros=[("Py_LIMITED_API", "0x030b0000")] if STABLE_ABI else [],
    py_limited_api=STABLE_ABI,
)
