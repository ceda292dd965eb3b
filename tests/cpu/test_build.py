"""flags.mk describes the build, and make and build.py read the same from it."""

import contextlib
import os
import runpy
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.children import ROOT, run

pytest.importorskip("setuptools")

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]


@pytest.fixture(scope="module")
def script():
    with contextlib.chdir(ROOT):
        return SimpleNamespace(**runpy.run_path("build.py"))


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("ARCHFLAGS", " ")  # which hides the architectures that Python was built for


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("plan/plan.c", []),
        ("python/accelerate/ufunc_loops.c", []),
        ("kernels/portable/portable.c", []),
        ("kernels/x86/avx2.c", AVX2),
        ("kernels/x86/avx2_loops.c", [*AVX2, "-O3"]),
        ("kernels/x86/avx_vnni_bytes.c", [*AVX2, "-mavxvnni"]),
        ("kernels/x86/avx512_double.c", AVX512),
        ("kernels/x86/avx512_vnni.c", [*AVX512, "-mavx512vnni"]),
        ("search/x86/avx512.c", [*AVX512, "-O3"]),
    ],
)
def test_a_file_may_use_only_its_own_instructions(script, source, expected):
    assert script.Target("x86_64-linux-gnu").file_flags(Path("csrc", source)) == expected


def test_every_pattern_names_a_file(script):
    sources = [path.as_posix() for path in Path("csrc").rglob("*.c")]
    for name in script.VARIABLES:
        for pattern in script.words(name) if name.endswith(".files") else []:
            assert any(script.fnmatchcase(x, pattern.replace("%", "*")) for x in sources), pattern


def test_a_kernels_flags_reach_its_own_architecture_alone(script, monkeypatch):
    kernel = Path("csrc/kernels/x86/avx2.c")
    monkeypatch.setenv("ARCHFLAGS", "-arch arm64")
    assert kernel not in script.Target("x86_64-apple-darwin23").sources()
    monkeypatch.setenv("ARCHFLAGS", "-arch arm64 -arch x86_64")
    both = script.Target("arm64-apple-darwin23")
    assert both.file_flags(kernel) == [x for flag in AVX2 for x in ("-Xarch_x86_64", flag)]
    for path in both.sources():
        for name, macro in ("x86_64", "__x86_64__"), ("arm64", "__aarch64__"):
            if script.belongs(path, name):
                assert f"\n#if defined({macro})\n" in path.read_text("utf-8"), path


def test_gcc_is_refused_on_windows(script):
    with pytest.raises(script.PlatformError, match="needs clang"):
        script.Target("x86_64-w64-mingw32")


@pytest.mark.posix("needs make")
@pytest.mark.parametrize(
    "triple", ["x86_64-linux-gnu", "aarch64-alpine-linux-musl", "arm64-apple-darwin23", "riscv64-"]
)
def test_make_and_build_py_agree(script, triple, tmp_path):
    make = ["make", "--dry-run", "library", f"TRIPLE={triple}", f"LIBRARY_BUILD={tmp_path}"]
    lines = map(shlex.split, run([*make, "CC=false"], MAKEFLAGS="", CFLAGS="").splitlines())
    *compiles, link = (line for line in lines if line[0] == "false")
    target = script.Target(triple)
    shared = [*script.words("CODE_FLAGS"), *target.words("flags")]
    expected = {x: target.file_flags(x) for x in target.sources()}
    expected = {x: flags for x, flags in expected.items() if not script.belongs(x, "extension")}
    own = {Path(x[-3]): x[x.index("-Icsrc") + 1 : x.index("-MMD")] for x in compiles}
    assert own == expected
    assert all(shlex.join(shared) in shlex.join(line) for line in compiles)
    assert Path(link[-1]).name == target.words("library")[0]
    assert set(link) >= {x for x in target.words("library_link") if "@rpath" not in x}


def test_an_object_is_rebuilt_when_a_header_changes(script, tmp_path):
    header, target = tmp_path / "größe und maß.h", tmp_path / "x.o"
    rule = f"{target}: build.py \\\r\n " + str(header).replace(" ", "\\ ") + "\r\n"
    target.with_suffix(".d").write_bytes(os.fsencode(rule))
    header.touch(), target.touch()
    assert script.is_current(target)
    os.utime(header, (0, target.stat().st_mtime + 1))
    assert not script.is_current(target)
