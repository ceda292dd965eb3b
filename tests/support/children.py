"""Runs code in a child process with a time limit, where a hang or a crash is only a failure."""

import functools
import inspect
import os
import signal
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent
TIME_LIMIT = 300  # seconds: only a hang takes this long
# For a build that runs only a few small products: its kernels are neither unrolled nor inlined.
QUICK_BUILD = "-O0 -DCG_UNROLL= -Dalways_inline=unused"


def environment(**variables):
    """Return this process's environment, without the variables that steer cachegemm."""
    steering = ("CACHEGEMM_", "OMP_NUM_THREADS")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(steering)}
    return {**kept, "CACHEGEMM_PROFILE": "none", "PYTHONIOENCODING": "utf-8", **variables}


def run(command, *, cwd=None, time_limit=TIME_LIMIT, **variables):
    """Run a command with these environment variables, assert success, and return its output."""
    with subprocess.Popen(
        [str(word) for word in command],
        cwd=cwd,
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as child:
        try:
            output, errors = child.communicate(timeout=time_limit)
        except subprocess.TimeoutExpired:
            # With SIGABRT, faulthandler shows where a Python child hangs.
            child.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGABRT)
            child.wait()
            raise
    assert child.returncode == 0, (
        f"exit status {child.returncode}\n{output[-4000:]}\n{errors[-8000:]}"
    )
    return output


def python(code, *, under=(), cwd=None, **variables):
    """Run Python code that can import the tests, and return what it prints."""
    path = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    command = [*under, sys.executable, "-X", "faulthandler", "-c", code]
    return run(command, cwd=cwd, PYTHONPATH=path, **variables).strip()


def in_child(test):
    """Make a test run in a new interpreter. Its arguments must be literals or paths."""

    @functools.wraps(test)
    def launch(*args, **kwargs):
        given = inspect.signature(test).bind(*args, **kwargs).arguments
        module = test.__module__
        python(
            f"from pathlib import PosixPath, WindowsPath; import {module}\n"
            f"{module}.{test.__name__}.__wrapped__(**{given!r})"
        )

    return launch
