"""The argument types and options that several commands share."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

Options: TypeAlias = argparse.Namespace


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line. It takes no abbreviations, which a new flag could break."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, **keywords)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # also -1e-3 and -2j

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def add_command(commands: Any, name: str, run: Callable[[Options], None], summary: str) -> Parser:
    description = f"{summary[0].upper()}{summary[1:]}."
    parser: Parser = commands.add_parser(name, help=summary, description=description)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(run=run)
    return parser


def add_choice(parser: Parser, flag: str, words: Sequence[str], help: str) -> None:
    parser.add_argument(flag, type=str.lower, choices=words, help=help)


def add_backend(parser: Parser, backends: Sequence[str] = ("cpu", "opencl")) -> None:
    add_choice(parser, "--backend", backends, "by default cpu")
    parser.add_argument(
        "--device",
        type=lambda text: int(text) if text.isdecimal() else text,
        help="an OpenCL device's index in `cachegemm info`, or part of its name",
    )


def integers(text: str) -> list[int]:
    """Read "0,16,32"."""
    try:
        return [int(word) for word in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 0,16,32") from None


def sizes(text: str) -> Sequence[int]:
    """Read a list, or "64:1024:32", which includes its end."""
    if ":" not in text:
        return integers(text)
    try:
        first, last, step = map(int, text.split(":"))
        return range(first, last + (1 if step > 0 else -1), step)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a range such as 64:1024:32") from None


def sides(text: str) -> list[int]:
    """Read "4x4" or "4x4x2"."""
    try:
        return [int(word) for word in text.lower().split("x")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 4x4x2") from None


def cube(text: str) -> int:
    """Read "64" or "64x64x64"."""
    numbers = sides(text)
    if len(numbers) not in (1, 3) or len(set(numbers)) > 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a cube such as 512 or 512x512x512")
    return numbers[0]
