"""Other people's programs with the library preloaded: netlib's testers, LAPACK and R."""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from support.children import run
from support.paths import instruction_sets

from .calling import LIBRARY, build
from .manual import blocks

pytestmark = pytest.mark.posix("preloads the library")

SYSTEM = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "")
REFERENCE = f"{SYSTEM}/blas:{SYSTEM}/lapack"

CHOLESKY = """
#include <stdio.h>

void dpotrf_(const char *, const int *, double *, const int *, int *, size_t);
enum { N = 900 };
static double a[N * N];

int main(void) {
    for (const char *uplo = "LU"; *uplo; uplo++) {
        for (int i = 0; i < N * N; i++)
            a[i] = 1.0 / (1 + i / N + i % N) + (i / N == i % N);
        int n = N, info = 1;
        unsigned long long digest = 0;
        dpotrf_(uplo, &n, a, &n, &info, 1);
        for (size_t i = 0; i < sizeof a; i++)
            digest = (digest ^ ((unsigned char *)a)[i]) * 0x100000001b3;
        printf("%d %llx\\n", info, digest);
    }
}
"""


@pytest.fixture
def preloaded(require, tmp_path):
    """Run a command over the reference BLAS. Return all that it wrote, and the routines we ran."""
    require((SYSTEM / "lapack/xlintstd").exists(), "Debian's libblas-test and liblapack-test")

    def launch(command, given=os.devnull, **variables):
        variables |= {"LD_PRELOAD": str(LIBRARY), "LD_LIBRARY_PATH": REFERENCE}
        shell = ["sh", "-c", '"$0" <"$1" 2>&1', command, given]
        output = run(shell, cwd=tmp_path, CACHEGEMM_REPORT="1", **variables)
        output += "".join(x.read_text() for x in tmp_path.glob("*.out"))
        return output, set(re.findall(r"cachegemm: calls of (\w+): [1-9]", output))

    return launch


@pytest.mark.slow
@pytest.mark.parametrize("letter", "sdcz")
@pytest.mark.parametrize("level", [2, 3])
@pytest.mark.parametrize("prefix", ["", "cblas_"])
def test_netlibs_blas_testers(preloaded, prefix, level, letter):
    program, given = f"xblat{level}{letter}", f"{letter}blat{level}.in"
    if prefix:
        program, given = f"x{letter}cblat{level}", f"{letter}in{level}"
    output, ran = preloaded(SYSTEM / "blas" / program, SYSTEM / "blas" / given)
    assert not re.search(r"FAIL|SUSPECT|FATAL|\*{5}", output), output
    routines = ["gemv"] if level == 2 else ["gemm", "syrk", *["herk"] * (letter in "cz")]
    for name in (prefix + letter + x for x in routines):
        assert name in ran
        assert re.search(rf"{name} +PASSED THE TESTS OF ERROR-EXITS", output, re.IGNORECASE)
        assert re.search(rf"{name} +PASSED THE .*COMPUTATIONAL", output, re.IGNORECASE)


EIGENVALUE_TESTS = ["nep", "sep", "svd", "glm", "gqr", "lse"]
LAPACK_TESTS = [
    *((f"xlintst{x}", f"{x}test") for x in "sdcz"),
    *((f"xlintstrf{x}", f"{x}test_rfp") for x in "sdcz"),
    *((f"xeigtst{x}", name) for x in "sdcz" for name in [*EIGENVALUE_TESTS, f"{x}gg"]),
]
# All of them take minutes, so the others need --thorough.
USUAL = re.compile(r"xlintstd |_rfp| lse| sgg")
# This one case measures an absolute error in a solution of size 4e6. MKL and BLIS exceed its limit
# too, and later releases of LAPACK divide by that size.
FLAWED = re.compile(
    r".*testing STFSM.*\n.*CFORM='T', SIDE='L', UPLO='U', TRANS='T', DIAG='N', M= 50, N = 50, "
    r"test= +\d\d\..*\n.* 1 out of .*"
)


@pytest.mark.slow
@pytest.mark.parametrize(("program", "name"), LAPACK_TESTS)
def test_lapacks_own_tests(preloaded, program, name, request):
    if not (USUAL.search(f"{program} {name}") or request.config.getoption("--thorough")):
        pytest.skip("needs --thorough")
    # This one expects the same eigenvalues with and without Schur vectors, so a row's rounding may
    # not depend on how many rows there are. In the standard mode it does, as in BLIS.
    mode = "reproducible" if name == "nep" else "standard"
    given = SYSTEM / f"lapack/{name}.in"
    output, ran = preloaded(SYSTEM / "lapack" / program, given, CACHEGEMM_MODE=mode)
    assert "End of tests" in output
    assert not re.search(r"failed|\*\*\* ", FLAWED.sub("", output)), output
    assert ran & {f"{program[-1]}gemm", f"{program[-1]}gemv"}


def test_lapacks_cholesky_has_the_same_bits_for_all_threads_and_kernels(preloaded, tmp_path):
    (tmp_path / "cholesky.c").write_text(CHOLESKY)
    program = build(tmp_path / "cholesky.c", tmp_path, SYSTEM / "lapack/liblapack.so.3")

    def digests(**variables):
        output, ran = preloaded(program, **variables)
        assert {"dgemm", "dsyrk"} <= ran
        return tuple(re.findall(r"^0 (\w+)$", output, re.MULTILINE))

    found = {
        digests(CACHEGEMM_MODE="reproducible", CACHEGEMM_ISA=isa, CACHEGEMM_NUM_THREADS=threads)
        for isa in instruction_sets()
        for threads in (["3"] if isa == "portable" else ["1", "2", "7"])
    }
    assert [len(x) for x in found] == [2]
    assert digests() not in found  # so the digest does see the order of the sums


@pytest.mark.slow
def test_the_manuals_commands(require, tmp_path):
    require(shutil.which("Rscript"), "R")
    (tmp_path / "layer.c").write_text(blocks("c")[0])
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    compiling, preloading = (
        run(["sh", "-ec", f"exec 2>&1\n{x}"], cwd=tmp_path, PATH=path)
        for x in blocks("sh")
        if "cachegemm info" in x
    )
    assert compiling == "0 4\n0 10\n"
    assert "[1] TRUE" in preloading
    assert {"dgemm", "dsyrk"} <= set(re.findall(r"calls of (\w+)", preloading))
