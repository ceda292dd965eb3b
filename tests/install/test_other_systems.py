"""The extension and the library compile and link for macOS and for musl, without a warning.

The headers of Python and numpy are this machine's, which have the same sizes of types.
"""

import platform
import re
import shutil
import sys

import cross
import pytest
from library.manual import blocks
from support.children import QUICK_BUILD, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Debian's cross-compilers")

FLAGS = f"{QUICK_BUILD} {cross.WARNINGS}"
LAYER = blocks("c")[0]  # the manual's example


def build(folder, suffix, **variables):
    """Build into `folder`, and return the folder of the package."""
    places = ["--build-lib", folder, "--build-temp", folder / "objects"]
    cross.setup(suffix, "build_ext", *places, CFLAGS=FLAGS, **variables)
    return folder / "cachegemm"


@pytest.fixture(scope="module")
def macos_sdk(tmp_path_factory):
    """Apple's headers and the list of its C library's symbols, both of which zig carries."""
    sdk, libc = tmp_path_factory.mktemp("sdk"), cross.ZIG.parent / "lib/libc"
    (sdk / "usr/lib").mkdir(parents=True)
    (sdk / "usr/include").symlink_to(libc / "include/any-darwin-any")
    # Apple's linker takes the symbols of these variants for arm64, and lld does not know them.
    symbols = (libc / "darwin/libSystem.tbd").read_text().replace("arm64e.x1-", "arm64-")
    (sdk / "usr/lib/libSystem.tbd").write_text(symbols)
    (sdk / "usr/local/include").mkdir(parents=True)  # for numpy, which was configured on Linux
    (sdk / "usr/local/include/endian.h").write_text("#include <machine/endian.h>\n")
    # math.h declares functions of this type, which clang lacks on x86-64 before version 15.
    math = "#define _Float16 float\n#include_next <math.h>\n#undef _Float16\n"
    (sdk / "usr/local/include/math.h").write_text(math)
    return sdk


@pytest.mark.parametrize("architecture", ["arm64", "x86_64"])
def test_macos(architecture, macos_sdk, tmp_path, require):
    require(shutil.which("lld") and shutil.which("llvm-nm"), "clang, lld and llvm")
    # Apple's headers ask about environments that an old clang does not know, and takes for a match.
    clang = f"clang -target {architecture}-apple-macos11-gnu -isysroot {macos_sdk}"
    linker = "-fuse-ld=lld -mlinker-version=600"
    package = build(
        tmp_path,
        ".so",
        CC=clang,
        LDFLAGS=linker,
        LDSHARED=f"{clang} -bundle -undefined dynamic_lookup",  # as Python's own is there
    )
    (extension,), library = package.glob("*.so"), package / "lib/libcachegemm.dylib"

    def left_to_the_loader(path):
        return set(re.findall(r"(\w+) \(dynamically looked up\)", run(["llvm-nm", "-m", path])))

    assert {name.lstrip("_")[:2] for name in left_to_the_loader(extension)} == {"Py"}
    assert left_to_the_loader(library) == {"_xerbla_", "_cblas_xerbla", "_RowMajorStrg"}
    assert " T _PyInit__cachegemm_core" in run(["llvm-nm", extension])
    assert "@rpath/libcachegemm.dylib" in run(["llvm-objdump", "--macho", "--dylib-id", library])
    (tmp_path / "layer.c").write_text(LAYER)
    run([*clang.split(), *linker.split(), "layer.c", f"-I{package}/include", library], cwd=tmp_path)


def test_musl(tmp_path, require):
    require(shutil.which("musl-gcc"), "musl-tools")
    package = build(tmp_path, ".so", CC="musl-gcc", LDSHARED="musl-gcc -shared")
    (extension,), library = package.glob("*.so"), package / "lib/libcachegemm.so"

    # musl's loader binds every symbol at once, and lists those that it cannot.
    loader = f"/lib/ld-musl-{platform.machine()}.so.1"
    missing = re.findall(
        r"(\w+): symbol not found", run(["sh", "-c", '"$0" --list "$1" 2>&1; :', loader, extension])
    )
    assert {name.lstrip("_")[:2] for name in missing} == {"Py"}
    (tmp_path / "layer.c").write_text(LAYER)
    flags = [f"-I{package}/include", library, f"-Wl,-rpath,{library.parent}"]
    run(["musl-gcc", "layer.c", *flags, "-o", "layer"], cwd=tmp_path)
    assert run([tmp_path / "layer"]) == "0 4\n0 10\n"
