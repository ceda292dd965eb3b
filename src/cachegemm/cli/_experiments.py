"""`cachegemm bench` and the lab's commands. An option has the name of the function's argument."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from .. import lab
from .._base import _files, _options
from .._machine import _profile
from ..lab import _bench, _charts, _pad, _sweep
from ..lab._report import Report
from ..lab._search import describe
from ..lab._verify import WrongResultError
from . import _arguments, _output, _progress
from ._arguments import Options, Parser, add_backend, add_choice, add_command
from ._tables import TABLES

Experiment = Callable[..., Report[Any]]


def _run(experiment: Experiment, options: Options) -> None:
    """Run an experiment with the options that were given; it has its own defaults for the rest."""
    csv, plot = getattr(options, "csv", None), getattr(options, "plot", None)
    image_format = _charts.image_format(plot) if plot else ""
    for file in filter(None, (csv, plot)):
        _files.check_writable(file)
    given = (
        (name, getattr(options, name, None)) for name in inspect.signature(experiment).parameters
    )
    arguments = {name: x for name, x in given if x is not None}
    try:
        with _progress.progress() as progress:
            report = experiment(**arguments, progress=progress)
    except WrongResultError as error:
        raise ValueError(error) from None  # which the command reports in one line
    if csv:
        with _files.replacing(csv) as draft:
            _output.write_csv(report.records, draft)
    if plot:
        with _files.replacing(plot) as draft:
            _charts.draw(report, draft, image_format)
    if options.json:
        _output.print_json(report)
    else:
        console = _output.console()
        console.print(report.machine, "", TABLES[report.experiment](report), "", sep="\n")
        console.print(report.finding, soft_wrap=True)


def _add(commands: Any, experiment: Experiment, summary: str) -> Parser:
    parser = add_command(commands, experiment.__name__, partial(_run, experiment), summary)
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the records as CSV")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw a chart: .png, .svg or .pdf"
    )
    if experiment is not lab.probe:
        add_backend(parser)
    return parser


def _add_bench(commands: Any) -> None:
    summary = "multiply, check, and print the speed beside numpy's"
    parser = add_command(commands, "bench", partial(_run, _bench.bench), summary)
    parser.add_argument(
        "--size",
        dest="shapes",
        type=lambda text: [_arguments.sides(word) for word in text.split(",")],
        metavar="LIST",
        help="cubes and shapes, such as 512,64x4096x1024; by default typical ones",
    )
    parser.add_argument("--dtype", type=str.lower, help="the operands' type, such as float64")
    add_choice(parser, "--mode", _options.MODES, "by default standard")
    add_backend(parser)


def _add_pad(commands: Any) -> None:
    parser = _add(commands, lab.pad, "time one product with different leading dimensions")
    parser.add_argument("--size", type=_arguments.cube, metavar="N", help="by default 1024")
    help = "elements to add to each row, such as 0,16,32"
    parser.add_argument("--pads", type=_arguments.integers, metavar="LIST", help=help)
    add_choice(parser, "--operand", _pad.OPERANDS, "the matrix to pad; by default all")


def _add_ladder(commands: Any) -> None:
    parser = _add(commands, lab.ladder, "time one product at each step from a plain loop upward")
    help = "by default 1024; on a GPU 4096"
    parser.add_argument("--size", type=_arguments.cube, metavar="N", help=help)


def _add_sweep(commands: Any) -> None:
    parser = _add(commands, lab.sweep, "time gemm and numpy against size")
    add = parser.add_argument
    add("--sizes", type=_arguments.sizes, metavar="LIST", help="such as 500,512 or 64:1024:32")
    add_choice(parser, "--vary", _sweep.AXES, "the side that takes these sizes; by default all")
    add("--size", type=int, metavar="N", help="the sides that do not vary; by default 1024")
    add_choice(parser, "--dtype", _sweep.TYPES, "by default float32")


def _run_plan(parser: Parser, options: Options) -> None:
    shape = [*options.m, *(x for x in (options.n, options.k) if x is not None)]
    if len(shape) not in (1, 3):
        parser.error(f"a size is M N K, MxNxK or a cube's N, but this has {len(shape)} sides")
    options.m, options.n, options.k = (shape * 3)[:3]
    _run(lab.plan, options)


def _add_plan(commands: Any) -> None:
    parser = _add(commands, lab.plan, "explain how a product would be computed, and what bounds it")
    add = parser.add_argument
    parser.usage = "%(prog)s (M N K | MxNxK | N) [options]"
    parser.set_defaults(run=partial(_run_plan, parser))
    add("m", type=_arguments.sides, metavar="M", help="rows of a")
    # With nargs="?", no option could stand between the sides.
    add("n", type=int, metavar="N", help="columns of b").required = False
    add("k", type=int, metavar="K", help="terms in a sum").required = False
    add("--dtype", type=str.lower, help="the operands' type; by default float32")
    add_choice(parser, "--mode", _options.MODES, "by default standard")
    add("--capacity", type=int, metavar="N", help="count fetches into a memory that holds N inputs")
    add("--tile", type=_arguments.sides, metavar="MxN[xK]", help="the tile for --capacity")


def _settings(text: str) -> dict[str, int | str]:
    pairs = [[word.strip().lower() for word in pair.split("=")] for pair in text.split(",")]
    if any(len(pair) != 2 for pair in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as mc=96,kc=256")
    return {key: int(value) if value.isdecimal() else value for key, value in pairs}


def _add_tune(commands: Any) -> None:
    parser = _add(commands, lab.tune, "search for this machine's best settings, and keep them")
    add = parser.add_argument
    add("--budget", type=float, metavar="SECONDS", help="by default 50")
    help = "by default float32,float64"
    add(
        "--dtype",
        dest="dtypes",
        type=lambda text: text.lower().split(","),
        metavar="LIST",
        help=help,
    )
    add("--start", type=_settings, metavar="LIST", help="where to start, such as mc=96,kc=256")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--show", dest="run", action="store_const", const=_show, help="print the profile")
    either("--reset", dest="run", action="store_const", const=_reset, help="delete the profile")
    parser.set_defaults(run=partial(_run, lab.tune))


def _show(options: Options) -> None:
    file, profile = _profile.path(), _profile.current()
    if options.json:
        _output.print_json({"profile": file and str(file), **profile._asdict()})
        return
    print(f"Profile: {file or 'none'}")
    lines = [f"cpu, {name}: {describe(x)}" for name, x in profile.cpu.items()]
    lines += [f"{name}: {describe(x)}" for name, x in profile.gpu.items()]
    print("\n".join(lines) or "Every setting has the model's value.")


def _reset(options: Options) -> None:
    file = _profile.path()
    removed = file is not None and file.exists()
    if file and removed:
        file.unlink()
    if options.json:
        _output.print_json({"profile": file and str(file), "removed": removed})
    else:
        print(f"Removed {file}." if removed else "There is no profile to remove.")


def add_commands(commands: Any) -> None:
    for add in (_add_bench, _add_pad, _add_ladder, _add_sweep, _add_plan):
        add(commands)
    _add(commands, lab.probe, "measure the caches and the FMA peak, beside what the tables say")
    _add_tune(commands)
