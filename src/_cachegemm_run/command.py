"""`cachegemm run`: becomes a Python whose start-up waits for numpy.

The program then really runs under `python`, so nothing about it has to be imitated.
"""

from __future__ import annotations

import os
import sys

from . import VARIABLE, interpreter, say, spinning
from .scripts import NotRunnableError, resolve

MODES = ("standard", "reproducible", "fast", "batch_invariant")
SUMMARY = "run a Python program, with numpy's and torch's products on cachegemm's kernels"
HELP = f"""\
usage: cachegemm run [--mode MODE] [--report] [PROGRAM [ARGUMENT...]]

{SUMMARY[0].upper()}{SUMMARY[1:]}.

PROGRAM is a script, a command of this Python such as pytest, -m MODULE, or -c CODE.
With - or without it, Python reads standard input.

options:
  -h, --help   show this help message and exit
  --mode MODE  standard; fast; reproducible, for the same product bits on every machine; or
               batch_invariant, for rows whose bits do not depend on their batch
  --report     at exit, list the products and factorisations that took the most time"""


def _refuse(message: str) -> int:
    say(f"cachegemm run: error: {message} (see --help)")
    return 2


def _pythons_options(arguments: list[str]) -> tuple[str, int | None]:
    """Return the letters of the options that Python reads, and the place of the script's name.

    There is none for a module, for code and for standard input.
    """
    letters, words = "", enumerate(arguments)
    for place, word in words:
        if word == "--check-hash-based-pycs":  # the one long option that has a value
            next(words, None)
            continue
        if word.partition("=")[0] in ("--mode", "--report"):
            raise NotRunnableError(f"{word} has to come before Python's options")
        if word in ("-", "--") or not word.startswith("-"):
            place += word == "--"
            return letters, None if arguments[place : place + 1] in ([], ["-"]) else place
        for end, letter in enumerate(word[1:] if word[1] != "-" else "", 2):
            if letter in "cm":
                return letters, None
            if letter in "WX":  # its value is the rest of the word, or else the next one
                if end == len(word):
                    next(words, None)
                break
            letters += letter
    return letters, None


def _for_python(arguments: list[str]) -> list[str]:
    """Return Python's arguments, with a command's name replaced by what runs it."""
    letters, place = _pythons_options(arguments)
    if isolating := set(letters) & set("IES"):
        raise NotRunnableError(f"with -{min(isolating)}, Python would not load cachegemm")
    if place is None:
        return arguments
    program = resolve(arguments[place])
    options, rest = arguments[:place], arguments[place + 1 :]
    if len(program) == 1:
        return [*options, *program, *rest]
    return _for_python([*(x for x in options if x != "--"), *program, *rest])  # with more options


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
            break
        else:
            return _refuse(f"unrecognized option {option}")
    inherited = os.environ.get("CACHEGEMM_MODE", "").strip()
    if not mode and inherited.lower() not in ("", *MODES):
        return _refuse(f"CACHEGEMM_MODE must be one of {', '.join(MODES)}, not {inherited!r}")
    if rest in (["-m"], ["-c"]):
        return _refuse(f"{rest[0]} needs {'a MODULE' if rest == ['-m'] else 'CODE'}")
    try:
        rest = _for_python(rest)
    except (NotRunnableError, OSError) as error:
        return _refuse(str(error))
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
        spinning.VARIABLE: spinning.BRIEF,
        **os.environ,
        **({"CACHEGEMM_MODE": mode} if mode else {}),
        "PYTHONPATH": path,
        VARIABLE: "\n".join([mode, folder, "", interpreter()]),
    }
