"""The library in a program that has no Python: hardships, the environment, and `make install`."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.children import QUICK_BUILD, ROOT, environment, run

import cachegemm

from .calling import LIBRARY, build
from .manual import blocks

SETTINGS = """
#include <cachegemm.h>
#include <stdio.h>

int main(void) {
    printf("%d %d %s", cachegemm_get_num_threads(), (int)cachegemm_get_mode(), cachegemm_isa());
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="macOS enforces no limit on memory")
@pytest.mark.parametrize("hardship", ["memory", "threads", "fork", "dlclose"])
def test_blas_stays_right_under(hardship, tmp_path):
    program = build(Path(__file__).with_name("hardships.c"), tmp_path, "-pthread", "-ldl")
    variables = {"CACHEGEMM_MODE": "reproducible", "CACHEGEMM_NUM_THREADS": "3"}
    assert run([program, LIBRARY, hardship], **variables) == "right\n"


@pytest.mark.posix("needs cc")
def test_the_environment_is_read_and_a_bad_value_is_named(tmp_path):
    (tmp_path / "settings.c").write_text(SETTINGS)
    program = build(tmp_path / "settings.c", tmp_path, LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}")
    asked = {"OMP_NUM_THREADS": "5,2", "CACHEGEMM_MODE": " Fast", "CACHEGEMM_ISA": "PORTABLE"}
    assert run([program], **asked) == "5 3 portable"
    assert run([program], **asked, CACHEGEMM_NUM_THREADS="7") == "7 3 portable"
    assert run([program], **asked | {"CACHEGEMM_MODE": "batch_invariant"}) == "5 4 portable"
    for name in "CACHEGEMM_MODE", "CACHEGEMM_ISA", "CACHEGEMM_NUM_THREADS":
        child = subprocess.run([program], env=environment(**{name: "x"}), capture_output=True)
        assert child.stdout.decode() == run([program])
        assert f"{name} must be" in child.stderr.decode()


@pytest.mark.posix("needs make")
@pytest.mark.slow
def test_make_installs_what_pkg_config_finds_and_takes_it_away_again(tmp_path):
    stage = tmp_path / "a stage"
    places = [f"DESTDIR={stage}", "PREFIX=/opt/cg", f"LIBRARY_BUILD={tmp_path}/objects"]
    make = ["make", "-s", "-C", ROOT, "PYTHON=false", f"CFLAGS={QUICK_BUILD}", *places]
    run([*make, "install"], MAKEFLAGS="")

    folder = stage / "opt/cg/lib"
    query = {"PKG_CONFIG_PATH": f"{folder}/pkgconfig"}
    assert run(["pkg-config", "--modversion", "cachegemm"], **query) == f"{cachegemm.__version__}\n"
    flags = shlex.split(run(["pkg-config", "--cflags", "--libs", "cachegemm"], **query))
    (tmp_path / "layer.c").write_text(blocks("c")[0])
    staged = [x.replace("/opt/cg", f"{stage}/opt/cg") for x in flags]
    run(["cc", "layer.c", *staged, f"-Wl,-rpath,{folder}", "-o", "layer"], cwd=tmp_path)
    assert run([tmp_path / "layer"]) == "0 4\n0 10\n"

    run([*make, "uninstall"], MAKEFLAGS="")
    assert [name for _, _, names in os.walk(stage) for name in names] == []
