"""The check of Windows' machine code fails on code that is wrong."""

import shutil

import pytest
import spills
from support.children import run

PRELUDE = """
typedef float vector __attribute__((vector_size(BYTES)));
int _fltused;
"""
# The call forces the vector on to the stack.
KEEPS_A_VECTOR = """
__declspec(dllexport) void keep(vector *x, void (*call)(void *)) {
    vector kept = *x * *x;
    __asm__ volatile("" : "+v"(kept));
    call(&kept);
    *x = kept;
}
"""
TILE = """
__declspec(dllexport) void tile(vector *c, const vector *a, long long k) {
    vector sum[SUMS] = {0}, x = *a;
    do {
#pragma unroll
        for (int i = 0; i < 8 * SUMS; i++)
            __asm__ volatile("vfmadd231ps %1, %1, %0" : "+v"(sum[i % SUMS]) : "v"(x));
    } while (--k);
    __builtin_memcpy(c, sum, sizeof sum);
}
"""


@pytest.fixture
def check(tmp_path, require):
    require(shutil.which("clang") and shutil.which("lld-link"), "clang and lld")

    def compile_and_check(source, *flags):
        (tmp_path / "x.c").write_text(PRELUDE + source)
        run(["clang", "-target", "x86_64-windows-gnu", "-O2", *flags, "-c", "x.c"], cwd=tmp_path)
        run(["lld-link", "/dll", "/noentry", "x.o"], cwd=tmp_path)
        return spills.check(tmp_path / "x.dll")

    return compile_and_check


@pytest.mark.parametrize("frame", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
@pytest.mark.parametrize(("width", "isa"), [(32, "-mavx2"), (64, "-mavx512f")])
def test_an_aligned_move_needs_a_realigned_stack(check, width, isa, frame):
    flags = [f"-DBYTES={width}", isa, frame]
    assert check(KEEPS_A_VECTOR, *flags) == ([], [])
    faults, _ = check(KEEPS_A_VECTOR, *flags, f"-mstack-alignment={width}")  # as gcc assumes
    assert faults
    assert all(fault.startswith("misaligned") for fault in faults)


def test_a_tile_must_fit_in_the_registers(check):
    flags = ["-DBYTES=32", "-mavx2", "-mfma"]
    assert check(TILE, *flags, "-DSUMS=12") == ([], [32])
    faults, _ = check(TILE, *flags, "-DSUMS=17")
    assert faults
    assert all("spills" in fault for fault in faults)
