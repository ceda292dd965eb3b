"""The `cachegemm` command: parsing and printing only."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence

from _cachegemm_run import command as _run

from .. import BackendUnavailableError, __version__
from . import _multiply, _process
from ._arguments import Parser

FAILURES = (ValueError, TypeError, OSError, MemoryError, BackendUnavailableError)
INTERRUPTED, BROKEN_PIPE = 130, 141  # what a POSIX shell reports for SIGINT and SIGPIPE


def _parser(command: str = "") -> Parser:
    parser = Parser(prog="cachegemm", description="Cache-aware matrix multiplication.")
    parser.add_argument("--version", action="version", version=f"cachegemm {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    if command == "multiply":  # importing the lab would take longer than most products
        _multiply.add_commands(commands)
        return parser
    from . import _experiments, _info

    for module in (_info, _multiply, _experiments):
        module.add_commands(commands)
    commands.add_parser(
        "run", help=_run.SUMMARY
    )  # listed only: its arguments follow Python's rules
    return parser


def _say(kind: str, message: object) -> None:
    if isinstance(message, OSError) and message.filename:
        message = f"{message.filename}: {message.strerror}"
    print(f"cachegemm: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] == "run":
        return _run.run(list(arguments[1:]))
    with _process.usable_streams():
        options = _parser(*arguments[:1]).parse_args(arguments)
        try:
            with _process.signals_as_interrupts(), warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: _say("warning", message)
                options.run(options)
            sys.stdout.flush()
        except KeyboardInterrupt:
            print("cachegemm: interrupted", file=sys.stderr)
            return INTERRUPTED
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            return BROKEN_PIPE
        except FAILURES as error:
            _say("error", error if str(error) else "out of memory")
            return 1
    return 0
