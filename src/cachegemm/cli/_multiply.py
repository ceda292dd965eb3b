"""`cachegemm multiply`: the product of two .npy files."""

from __future__ import annotations

import argparse
import contextlib
import os
import time
from pathlib import Path
from typing import Any

from .._base import _options
from . import _npy, _progress
from ._arguments import Options, add_backend, add_choice, add_command


def _number_or_file(text: str) -> complex | Path:
    for number in (int, float, complex):
        with contextlib.suppress(ValueError):
            return number(text)
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor a file")
    return Path(text)


def _file(text: str) -> Path:
    if text.endswith(("/", os.sep)):  # which Path would drop
        raise argparse.ArgumentTypeError(f"{text} names a directory, not a file")
    return Path(text)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "multiply", _run, "multiply two .npy files")
    add = parser.add_argument
    add("a", type=Path, help="a .npy file, or a .npz of one array: a vector, a matrix or a stack")
    add("b", type=Path, help="likewise")
    add("-o", "--output", type=_file, required=True, metavar="FILE", help="the .npy file to write")
    for x in "ab":
        either = parser.add_mutually_exclusive_group().add_argument
        store: dict[str, Any] = {"dest": f"trans_{x}", "action": "store_const", "default": "N"}
        either(f"--trans-{x}", const="T", help=f"transpose {x}", **store)
        either(f"--adjoint-{x}", const="C", help=f"transpose and conjugate {x}", **store)
    add("--alpha", type=_number_or_file, default=1, help="a factor, or a .npy file of factors")
    add("--bias", type=_number_or_file, help="a number or a .npy file to add to the product")
    add_choice(parser, "--activation", _options.ACTIVATIONS, "applied after the bias")
    add("--dtype", type=str.lower, help="the result's type, such as float32")
    add_choice(parser, "--mode", _options.MODES, "by default CACHEGEMM_MODE, else standard")
    add("--threads", type=int, metavar="N", help="the most CPU threads to use")
    add_backend(parser, _options.BACKENDS)


def _run(options: Options) -> None:
    names = "a b trans_a trans_b alpha bias activation dtype mode threads backend device"
    given = {name: getattr(options, name) for name in names.split()}
    start = time.perf_counter()
    with _progress.progress() as progress:
        shape, dtype = _npy.multiply(given, options.output, progress)
    seconds = time.perf_counter() - start
    if options.json:
        from . import _output

        output = str(options.output)
        _output.print_json({"output": output, "shape": shape, "dtype": dtype, "seconds": seconds})
    else:
        print(f"Wrote {options.output}: {dtype} of shape {shape}, in {seconds:.3g} s.")
