"""The two files of this checkout's lab that a worker needs: the burst, and the check.

A worker may hold another build of cachegemm, whose private modules differ. It uses only that
build's public names, and loads these files by their path, so both builds are timed by one code.
"""

from importlib import import_module
from pathlib import Path

__path__ = [str(Path(__file__).parents[1] / "src" / "cachegemm" / "lab")]

burst = import_module("._burst", __name__).wall_burst
_verify = import_module("._verify", __name__)
check, WrongResultError = _verify.check, _verify.WrongResultError
