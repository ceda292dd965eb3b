"""`cachegemm run`: becomes a Python whose start-up waits for numpy.

The program then really runs under `python`, so nothing about it has to be imitated.
"""

from __future__ import annotations

import os
import sys

from . import VARIABLE, interpreter, say

MODES = ("standard", "reproducible", "fast")
BRIEF_SPINNING = "18"  # cachegemm._integrations.accelerate._blas has the reason
SUMMARY = "run a Python program, with numpy's products on cachegemm's kernels"
HELP = f"""\
usage: cachegemm run [--mode MODE] [--report] (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]

{SUMMARY[0].upper()}{SUMMARY[1:]}.

options:
  -h, --help   show this help message and exit
  --mode MODE  standard, fast, or reproducible for the same product bits on every machine
  --report     at exit, list the products that took the most time, and who ran them"""


def _refuse(message: str) -> int:
    say(f"cachegemm run: error: {message} (see --help)")
    return 2


def run(arguments: list[str]) -> int:
    """Replace this process with the program. Return an exit status only if that is not to be."""
    mode, report, rest = "", False, list(arguments)
    while rest and rest[0].startswith("-") and rest[0][:2] not in ("-m", "-c", "-"):
        option = rest.pop(0)
        if option in ("-h", "--help"):
            print(HELP)
            return 0
        if option == "--":
            rest[:0] = ["--"] * bool(rest)
            break
        if option == "--report":
            report = True
        elif option.partition("=")[0] == "--mode":
            given = option.partition("=")[2] if "=" in option or not rest else rest.pop(0)
            mode = given.lower()
            if mode not in MODES:
                return _refuse(f"--mode must be one of {', '.join(MODES)}, not {given!r}")
        elif not option.startswith("--"):  # Python's own, such as -u
            if option[1] not in "WX" and set(option) & set("IES"):
                return _refuse(f"with {option}, Python would not load cachegemm")
            rest.insert(0, option)
            break
        else:
            return _refuse(f"unrecognized option {option}")
    if rest in ([], ["-m"], ["-c"]):
        return _refuse("a SCRIPT, -m MODULE or -c CODE is required")
    os.execve(sys.executable, [sys.executable, *rest], _environment(mode, report))


def _environment(mode: str, report: bool) -> dict[str, str]:
    folder = ""
    if report:
        import tempfile

        folder = tempfile.mkdtemp(prefix="cachegemm-report-")
    startup = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
    path = os.environ.get("PYTHONPATH", "")
    if startup not in path.split(os.pathsep):
        path = startup + os.pathsep + path if path else startup
    return {
        "OPENBLAS_THREAD_TIMEOUT": BRIEF_SPINNING,
        **os.environ,
        "PYTHONPATH": path,
        VARIABLE: "\n".join([mode, folder, str(os.getpid()), interpreter()]),
    }
