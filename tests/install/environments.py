"""Clean virtual environments, on this Python or on another that comes from conda-forge."""

import asyncio
import sys
from pathlib import Path

import rattler
from support.children import TESTS, run

TIME_LIMIT = 1500  # seconds, for a download, a build or a test suite

SMOKE_TEST = """
import importlib.resources, sys
import numpy as np
import cachegemm

assert cachegemm.__file__.startswith(sys.prefix), cachegemm.__file__
assert (importlib.resources.files(cachegemm) / "py.typed").is_file()
a = np.arange(200 * 300).reshape(200, 300) % 7
for backend in sys.argv[1:]:
    for dtype in "float32", "int8":
        x = a.astype(dtype)
        assert (cachegemm.gemm(x, x.T.copy(), backend=backend) == a @ a.T).all()
if "opencl" not in sys.argv:
    try:
        cachegemm.gemm(a, a.T, backend="opencl")
    except cachegemm.BackendUnavailableError as error:
        print(error)
"""


def tool(*command, **options):
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"  # auditwheel looks there for patchelf
    # -P keeps the checkout's build.py from hiding the package of that name.
    return run([sys.executable, "-P", "-m", *command], time_limit=TIME_LIMIT, PATH=path, **options)


def install_python(requirement, folder):
    """Install a Python, such as "python 3.12.*", into `folder`, and return its executable."""

    async def install():
        system = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], [requirement], virtual_packages=system)
        await rattler.install(packages, folder, show_progress=False)

    asyncio.run(install())
    return folder / "bin" / "python"


class Environment:
    def __init__(self, folder, base=sys.executable):
        self.folder, self.python = folder, folder / "bin" / "python"
        run([base, "-m", "venv", "--without-pip", folder])

    def pip(self, *arguments, **variables):
        tool("pip", "--python", self.python, "--quiet", *arguments, **variables)

    def install(self, *requirements, **variables):
        self.pip("install", "--no-compile", *requirements, **variables)

    def run(self, *arguments):
        """Run Python here, where it cannot import the checkout's package."""
        return run(
            [self.python, "-I", *arguments], cwd=self.folder, time_limit=TIME_LIMIT, PYTHONPATH=""
        )

    def command(self, *arguments):
        return run([self.folder / "bin" / "cachegemm", *arguments], cwd=self.folder, PYTHONPATH="")

    def multiplies_on(self, *backends):
        assert "f32_" in self.command("info")
        return self.run("-c", SMOKE_TEST, *backends)

    def passes(self, *tests, backend="cpu"):
        options = ["-p", "no:cacheprovider", "-q", "-m", "not slow", f"--backend={backend}"]
        self.run("-m", "pytest", *options, *(TESTS / name for name in tests))
