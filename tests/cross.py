"""Builds the extension and the C library for another system, by build.py and with zig as compiler.

    python tests/cross.py windows PYTHON_FOLDER SITE_PACKAGES WHEEL_FOLDER

makes the wheel for Windows. A build keeps its objects in build/, and goes through ccache.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import ziglang

ROOT = Path(__file__).parents[1]
ZIG = Path(ziglang.__file__).with_name("zig")
WARNINGS = "-Wall -Wextra -Werror"
PLAIN_KERNELS = "-DCG_UNROLL= -Dalways_inline=unused"  # neither unrolled nor inlined
QUICK = f"-Xclang -O1 {PLAIN_KERNELS}"  # zig knows no -O1 of its own


def compiler(target):
    cache = ["ccache"] if shutil.which("ccache") else []
    return shlex.join([*cache, str(ZIG), "cc", "-target", target])


# setuptools takes the extension's suffix from the running Python.
SETUP = """
import runpy, sys, sysconfig
sysconfig.get_config_vars()["EXT_SUFFIX"] = sys.argv[1]
del sys.argv[:2]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def setup(suffix, *arguments, **variables):
    """Run setup.py. The flags in the environment are for the host's compiler, and stay out."""
    cleared = dict.fromkeys(["CFLAGS", "CPPFLAGS", "LDFLAGS", "ARCHFLAGS"], "")
    cache = {"CCACHE_BASEDIR": str(ROOT), "CCACHE_NOHASHDIR": "1", "CCACHE_DEPEND": "1"}
    command = [sys.executable, "-c", SETUP, suffix, "setup.py", "--quiet", *map(str, arguments)]
    subprocess.run(command, cwd=ROOT, env=os.environ | cleared | cache | variables, check=True)


def windows_wheel(python, packages, folder, quick=False):
    """Build a wheel into `folder`, from the folders of Windows' Python and of its numpy 2."""
    python, packages, folder = (Path(x).resolve() for x in (python, packages, folder))
    headers = [python / "include", packages / "numpy/_core/include"]
    for old in folder.glob("cachegemm-*-win_amd64.whl"):
        old.unlink()
    # setuptools would also pack the modules that have been deleted since the last build.
    objects = ROOT / "build" / ("cross-windows-quick" if quick else "cross-windows")
    shutil.rmtree(objects / "lib", ignore_errors=True)
    setup(
        ".pyd",
        *("build", "--build-lib", objects / "lib", "--build-temp", objects.relative_to(ROOT)),
        *("bdist_wheel", "--dist-dir", folder),
        CC=compiler("x86_64-windows-gnu"),
        CFLAGS=f"{WARNINGS} {QUICK}" if quick else WARNINGS,
        CPPFLAGS=shlex.join(f"-I{path}" for path in headers),
        LDFLAGS=shlex.quote(f"-L{python / 'libs'}"),
        _PYTHON_HOST_PLATFORM="win-amd64",
    )
    (wheel,) = folder.glob("cachegemm-*-win_amd64.whl")
    return wheel


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["windows"])
    parser.add_argument("python")
    parser.add_argument("packages")
    parser.add_argument("folder")
    parser.add_argument("--quick", action="store_true", help="build slow code, in less time")
    options = parser.parse_args()
    print(windows_wheel(options.python, options.packages, options.folder, options.quick))
