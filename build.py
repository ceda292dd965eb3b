"""Builds the C core as a cffi extension, with each kernel file's own instruction-set flags."""

from __future__ import annotations

import os
import platform
import runpy
import shlex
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

HEADERS = [Path("csrc", name) for name in ("cachegemm.h", "lab/lab.h", "python/calls.h")]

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

# A file whose name has one of these words is built for that architecture alone, with those flags.
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
INSTRUCTION_SETS = {
    "avx512_vnni": ("x86_64", [*AVX512, "-mavx512vnni"]),
    "avx512": ("x86_64", AVX512),
    "avx_vnni": ("x86_64", [*AVX2, "-mavxvnni"]),
    "avx2": ("x86_64", AVX2),
    "neon": ("arm64", []),
}


def architecture() -> str:
    """Name the target, which on macOS may be another than the host."""
    target = (os.environ.get("ARCHFLAGS", "").split() or [platform.machine()])[-1]
    return {"aarch64": "arm64", "amd64": "x86_64"}.get(target, target)


def file_flags(source: Path) -> list[str] | None:
    """Return a file's own flags, or None if it is for another architecture."""
    vectorise = ["-O3"] if source.stem.endswith("_lines") else []
    for word, (needed, flags) in INSTRUCTION_SETS.items():
        if word in source.stem:
            return [*flags, *vectorise] if needed == architecture() else None
    return vectorise


class BuildCore(build_ext):
    """Compiles the files side by side, and only those that are older than what they include."""

    def build_extension(self, ext: Extension) -> None:
        sources = [
            path for path in sorted(Path("csrc").rglob("*.c")) if file_flags(path) is not None
        ]
        sources.sort(key=lambda path: path.parent.name != "kernels")  # the slow ones first
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            ext.extra_objects = list(pool.map(self.compile_file, sources))
        ext.depends = ext.extra_objects
        super().build_extension(ext)

    def compile_file(self, source: Path) -> str:
        (target,) = self.compiler.object_filenames([str(source)], output_dir=self.build_temp)
        includes = [
            *source.parent.glob("*.h"),
            *source.parent.glob("*.inc"),
            *Path("csrc").glob("*.h"),
        ]
        if source.parent.name == "kernels":
            includes = [path for path in includes if path.name != "job.h"]
        newest = max(path.stat().st_mtime for path in (source, Path("build.py"), *includes))
        if self.force or not os.path.exists(target) or os.path.getmtime(target) < newest:
            # Hidden symbols call each other directly, and cannot clash with another library's.
            flags = [*FLAGS, "-fvisibility=hidden", *(file_flags(source) or [])]
            flags += shlex.split(os.environ.get("CFLAGS", ""))  # last, so that they win
            self.compiler.compile(
                [str(source)],
                self.build_temp,
                include_dirs=[numpy.get_include()],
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
    include_dirs=["."],
    libraries=["m"],
    extra_compile_args=["-g0"],
    extra_link_args=["-pthread"],
    define_macros=[("Py_LIMITED_API", "0x030b0000")] if STABLE_ABI else [],
    py_limited_api=STABLE_ABI,
)
