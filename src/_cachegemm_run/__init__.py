"""The parts of `cachegemm run` that come before numpy.

They lie outside the package, since importing that imports numpy. A program may have to set
`OMP_NUM_THREADS` first, and the command would add that import's time to every run.
"""

from __future__ import annotations

import os
import sys

# Tells the program's interpreter, and its children, what was asked for. Its fields are the mode,
# the folder for the report, the first process's id, and `interpreter()`, each on a line. That
# process fills in its id itself, since on Windows the command cannot know it.
VARIABLE = "_CACHEGEMM_RUN"


def interpreter() -> str:
    return f"{sys.hexversion} {os.path.normcase(sys.prefix)}"


def say(text: str) -> None:
    """Print to standard error, if that is still there."""
    try:
        if sys.stderr:
            print(text, file=sys.stderr, flush=True)
    except (OSError, ValueError):
        return


def main() -> int:
    """Start the `cachegemm` command."""
    if sys.argv[1:2] == ["run"]:
        from .command import run

        return run(sys.argv[2:])
    from cachegemm import cli

    return cli.main()
