"""`cachegemm info`: the CPU, its caches, the kernels and blocks that follow, and the devices."""

from __future__ import annotations

import dataclasses
import sys
from pathlib import Path
from typing import Any

from .. import __version__, cache_info, devices, get_num_threads, plan
from .._backends import cpu
from .._machine import _caches, _profile
from ..lab._report import in_bytes
from ..lab._steps import stand_ins
from . import _output
from ._arguments import Options, add_command

TYPES = (
    "float32",
    "float64",
    "complex64",
    "complex128",
    "float16",
    "int8",
    "int32",
    "int64",
    "bool",
)
LARGE = 4096  # the side of the product whose blocks are shown
BLOCKS = ("kernel", "mr", "nr", "mc", "kc", "nc")
LIBRARIES = {"darwin": "libcachegemm.dylib", "win32": "cachegemm.dll"}


def add_commands(commands: Any) -> None:
    summary = "show the CPU, caches, kernels, blocks and OpenCL devices"
    paths = add_command(commands, "info", _run, summary).add_mutually_exclusive_group()
    paths.add_argument("--library", action="store_true", help="print only the C library's path")
    paths.add_argument("--include", action="store_true", help="print only its header's folder")


def _print_path(options: Options) -> None:
    package = Path(_caches.__file__).parents[1]
    library = package / "lib" / LIBRARIES.get(sys.platform, "libcachegemm.so")
    name, path = ("library", library) if options.library else ("include", package / "include")
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing; install cachegemm again")
    if options.json:
        _output.print_json({name: str(path)})
        return
    try:
        str(path).encode(sys.stdout.encoding, sys.stdout.errors or "strict")
    except UnicodeEncodeError:  # with escapes in it, the path would be of no use
        raise ValueError(
            f"the path has letters that the output's encoding, {sys.stdout.encoding}, lacks; "
            "add --json, or set PYTHONUTF8=1"
        ) from None
    print(path)


def _facts() -> dict[str, Any]:
    plans = {name: plan(*stand_ins(LARGE, LARGE, LARGE, name)) for name in TYPES}
    return {
        "version": __version__,
        "cpu": _caches.cpu_name(),
        "isa": cpu.isa(),
        "threads": get_num_threads(),
        "profile": str(_profile.path()) if _profile.current() != _profile.EMPTY else None,
        "caches": dataclasses.asdict(cache_info()),
        "kernels": {name: {key: getattr(x, key) for key in BLOCKS} for name, x in plans.items()},
        "devices": [{k: v for k, v in vars(x).items() if not k.startswith("_")} for x in devices()],
    }


def _run(options: Options) -> None:
    if options.library or options.include:
        _print_path(options)
        return
    facts = _facts()
    if options.json:
        _output.print_json(facts)
        return
    console, caches = _output.console(), facts["caches"]
    print(
        "cachegemm {version} on {cpu}\nInstruction set: {isa}\nThreads: {threads}".format(**facts)
    )
    print(f"Tuning profile: {facts['profile'] or 'none'}\n\nCaches (source: {caches['source']})")
    levels = (
        [name.upper(), in_bytes(x["size"]), f"{x['line']} B", x["ways"], x["sets"], x["shared_by"]]
        for name in ("l1", "l2", "l3")
        if (x := caches[name])
    )
    console.print(_output.table(["level", ">size", ">line", ">ways", ">sets", ">CPUs"], [levels]))
    print(*caches["notes"], "\nKernels and blocks for a large product", sep="\n")
    kernels = ([name, *x.values()] for name, x in facts["kernels"].items())
    console.print(_output.table(["type", "kernel", *(f">{x}" for x in BLOCKS[1:])], [kernels]))
    if not facts["devices"]:
        print('\nOpenCL devices: none. They need a driver, and pip install "cachegemm[opencl]".')
        return
    print("\nOpenCL devices")
    rows = (
        [
            x["index"],
            x["name"],
            x["kind"],
            x["compute_units"],
            in_bytes(x["memory"]),
            "yes" if x["float64"] else "no",
        ]
        for x in facts["devices"]
    )
    console.print(_output.table([">index", "name", "kind", ">units", ">memory", "float64"], [rows]))
