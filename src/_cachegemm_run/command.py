"""`cachegemm run`: becomes a Python whose start-up waits for numpy.

The program then really runs under `python`, so nothing about it has to be imitated.
"""

from __future__ import annotations

import os
import sys

from . import VARIABLE, interpreter, say

MODES = ("standard", "reproducible", "fast", "batch_invariant")
# OpenBLAS's idle workers spin for 2**18 cycles, about 0.1 ms. LAPACK's next call then finds them
# awake, and our next finds them gone.
BRIEF_SPINNING = "18"
SUMMARY = "run a Python program, with numpy's and torch's products on cachegemm's kernels"
HELP = f"""\
usage: cachegemm run [--mode MODE] [--report] (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]

{SUMMARY[0].upper()}{SUMMARY[1:]}.

options:
  -h, --help   show this help message and exit
  --mode MODE  standard; fast; reproducible, for the same product bits on every machine; or
               batch_invariant, for rows whose bits do not depend on their batch
  --report     at exit, list the products that took the most time, and who ran them"""


def _refuse(message: str) -> int:
    say(f"cachegemm run: error: {message} (see --help)")
    return 2


def _pythons_options(arguments: list[str]) -> str:
    """Return the letters of the options that Python reads, which end where the program is named."""
    letters, words = "", iter(arguments)
    for word in words:
        if word == "--check-hash-based-pycs":  # the one long option that has a value
            next(words, None)
            continue
        if word in ("-", "--") or not word.startswith("-"):
            break
        for end, letter in enumerate(word[1:] if word[1] != "-" else "", 2):
            if letter in "cm":
                return letters
            if letter in "WX":  # its value is the rest of the word, or else the next one
                if end == len(word):
                    next(words, None)
                break
            letters += letter
    return letters


def run(arguments: list[str]) -> int:
    """Become the program. Return only after a mistake, or on Windows with the program's status."""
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
            rest.insert(0, option)
            if isolating := set(_pythons_options(rest)) & set("IES"):
                return _refuse(f"with -{min(isolating)}, Python would not load cachegemm")
            break
        else:
            return _refuse(f"unrecognized option {option}")
    if rest in ([], ["-m"], ["-c"]):
        return _refuse("a SCRIPT, -m MODULE or -c CODE is required")
    return _become([sys.executable, *rest], mode, report)


def _become(command: list[str], mode: str, report: bool) -> int:
    if sys.platform == "win32":
        from . import windows

        if windows.is_embedded():
            return _refuse("this Python has a ._pth file, so call cachegemm.accelerate() instead")
        return windows.run(command, _environment(mode, report))
    os.execve(command[0], command, _environment(mode, report))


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
        **({"CACHEGEMM_MODE": mode} if mode else {}),
        "PYTHONPATH": path,
        VARIABLE: "\n".join([mode, folder, "", interpreter()]),
    }
