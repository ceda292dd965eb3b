"""`cachegemm run` behaves as `python` does, reaches children, and reports."""

import re
import signal
import sys

import pytest
from support.system import START_METHODS, WINDOWS

import _cachegemm_run.command
from cachegemm._base import _options
from cachegemm._integrations.accelerate import _blas

from .helpers import IS_SERVED, RUN

SURROUNDINGS = """import signal, sys
print(__name__, globals().get("__file__"), __spec__ and __spec__.name, sys.argv, sys.path)
print("numpy" in sys.modules, "sitecustomize" in sys.modules, sys.flags, sys.stdin.read())
print([signal.getsignal(x) for x in sorted(signal.valid_signals())])
"""


@pytest.mark.parametrize(
    "program",
    [
        ["folder/show.py"],
        ["-u", "-O", "--", "folder/show.py"],
        ["-m", "folder.show"],
        ["-c", SURROUNDINGS],
        ["-"],
    ],
    ids=["script", "after options", "module", "code", "standard input"],
)
def test_a_program_sees_what_it_sees_under_python(start, tmp_path, program):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "show.py").write_text(SURROUNDINGS)
    words = [*program, "--report", "-h", "two words"]
    expected = start(sys.executable, *words, stdin=SURROUNDINGS)
    assert expected[0] == 0
    assert start(*RUN, *words, stdin=SURROUNDINGS) == expected


# A job in a shell's background inherits a SIGINT that is ignored.
CTRL_C = "from signal import *; signal(SIGINT, default_int_handler); raise_signal(SIGINT)"


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("raise SystemExit(7)", 7),
        ("import numpy; numpy.dot(numpy.ones((40, 50), int), numpy.ones((40, 50), int))", 1),
        ("import os; os.kill(os.getpid(), 15)", 15 if WINDOWS else -signal.SIGTERM),
        (CTRL_C, 0xC000013A if WINDOWS else -signal.SIGINT),
    ],
)
def test_it_ends_as_python_does(start, code, status):
    outcome = start(*RUN, "-c", code)
    assert outcome[0] == status
    assert outcome == start(sys.executable, "-c", code)


@pytest.mark.parametrize("first", ["numpy.linalg", "cachegemm"])
def test_it_is_in_force_once_the_program_has_imported_numpy(start, first):
    code = f"""import os, sys
os.environ["OMP_NUM_THREADS"] = "5"
import {first}, numpy, cachegemm
{IS_SERVED}
print(is_served(), cachegemm.get_num_threads(), type(numpy.__spec__.loader).__name__)
print(*sorted(x.names[0].split(".metrics")[0] for x in sys.meta_path if "cachegemm_run" in repr(x)))
"""
    printed = "True 5 SourceFileLoader\nscipy.linalg scipy.spatial.distance sklearn torch\n"
    assert start(*RUN, "--mode=REPRODUCIBLE", "-c", code) == (0, printed, "")


def test_the_package_has_the_command_too(start):
    command = [sys.executable, "-m", "cachegemm", "run", "--mode", "reproducible"]
    assert start(*command, "-c", IS_SERVED + "print(is_served())") == (0, "True\n", "")


@pytest.mark.parametrize("method", START_METHODS)
def test_children_are_reached_and_reported(start, tmp_path, method):
    (tmp_path / "pool.py").write_text(f"""import multiprocessing
{IS_SERVED}
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(1) as pool:
        print(all(pool.map(is_served, range(9))))
    import os; os.chdir("/")
""")
    status, printed, report = start(*RUN, "--mode", "reproducible", "--report", "pool.py")
    assert (status, printed) == (0, "True\n")
    assert len(re.findall(r" 9  cachegemm  pool.py:7  matmul ", report)) == 1, report


def test_joblibs_workers_are_reached(start):
    pytest.importorskip("joblib")
    code = f"import joblib{IS_SERVED}print(joblib.Parallel(2)([joblib.delayed(is_served)()]))"
    assert start(*RUN, "--mode", "reproducible", "-c", code) == (0, "[True]\n", "")


def test_an_existing_sitecustomize_still_runs(start, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import numpy; print('mine'); x = 3")
    code = f"import sitecustomize{IS_SERVED}print(sitecustomize.x, is_served())"
    printed = start(*RUN, "--mode", "reproducible", "-c", code, path=tmp_path / "site")[1]
    assert printed.split()[-3:] == ["mine", "3", "True"]


def test_another_interpreter_is_left_alone(start):
    code = """import subprocess, sys, venv
venv.create("other")
other = "other/Scripts/python.exe" if sys.platform == "win32" else "other/bin/python"
child = "import sys; print('_cachegemm_run' in sys.modules)"
for python in (other, sys.executable):
    subprocess.run([python, "-c", child])
"""
    assert start(*RUN, "-c", code) == (0, "False\nTrue\n", "")


def test_a_failure_to_start_is_said_once_and_the_program_runs(start):
    code = "import numpy as np; print(np.ones(3) @ np.ones(3))"
    status, printed, said = start(*RUN, "-c", code, CACHEGEMM_ISA="abacus", PYTHONWARNINGS="error")
    assert (status, printed) == (0, "3.0\n")
    assert re.fullmatch(r"cachegemm: warning: numpy runs every product.*abacus.*\n", said)


@pytest.mark.parametrize(
    ("words", "variables"),
    [
        (["--mode", "reproducible"], {"CACHEGEMM_ISA": "abacus"}),
        ([], {"CACHEGEMM_MODE": "Reproducible", "CACHEGEMM_ISA": "abacus"}),
    ],
)
def test_a_failure_to_start_stops_a_program_that_is_promised_bits(start, words, variables):
    code = "try: import numpy\nexcept Exception: import numpy\nprint('went on')"
    status, printed, said = start(*RUN, *words, "-c", code, **variables)
    assert (status, printed) == (1, "")
    assert "cannot be kept, since cachegemm failed to start" in said


@pytest.mark.parametrize("mode", ["reproducible", "fast", "standard", "batch_invariant"])
def test_its_mode_is_the_default_of_the_programs_own_calls(start, mode):
    code = "import cachegemm; print(cachegemm.plan([[1.0]], [[1.0]]).mode)"
    assert start(*RUN, "--mode", mode, "-c", code, CACHEGEMM_MODE="fast") == (0, f"{mode}\n", "")


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("np.linalg.norm(np.linalg.matrix_power(x, 3))", 0),
        ("np.linalg.inv(x), np.linalg.svd(x); import scipy.linalg", 1),
        ("import scipy.linalg; scipy.linalg.lu(x)", 1),
    ],
)
def test_one_line_says_that_the_promise_does_not_reach_lapack(start, code, lines):
    if "scipy" in code:
        pytest.importorskip("scipy")
    code = f"import numpy as np; x = np.eye(3); {code}"
    status, _, said = start(*RUN, "--mode", "reproducible", "-c", code)
    assert (status, said.count("\n"), said.count("does not reach LAPACK")) == (0, lines, lines)


def test_only_pythons_own_options_can_keep_cachegemm_out(start):
    words = ["-X", "utf8", "-Werror::ImportWarning", "-uc'IES'; print(1)", "-I"]
    assert start(*RUN, *words) == (0, "1\n", "")


def test_scipys_distances_are_reached_and_reported(start, tmp_path):
    pytest.importorskip("scipy")
    (tmp_path / "work.py").write_text("""from scipy.spatial.distance import cdist, pdist
import numpy as np
x = np.ones((90, 20), "float32")
pdist(x, "cb")
cdist(x[:1], x[:2])
cdist(x, x, w=x[0])
""")
    lines = start(*RUN, "--report", "work.py")[2].splitlines()[2:]
    assert sorted(re.split(r"  +", line.strip())[2:] for line in lines) == [
        ["cachegemm", "work.py:4", "scipy.pdist cityblock", "float32", "90x20"],
        ["scipy (as fast)", "work.py:5", "scipy.cdist euclidean", "float32", "1x20, 2x20"],
        ["scipy (not served)", "work.py:6", "scipy.cdist euclidean", "float32", "90x20, 90x20"],
    ]


def test_the_report_names_lines_shapes_types_calls_and_runners(start, tmp_path):
    (tmp_path / "work.py").write_text("""import numpy as np
h, x = np.ones((300, 200), "float16"), np.ones(3)
for _ in range(4):
    np.tensordot(h, h, (0, 0))
    x.dot(x)
np.einsum("ij,kj->ik", h, h)
np.dot(x.astype(object), x)
raise SystemExit(3)
""")
    status, printed, report = start(*RUN, "--report", "work.py")
    assert (status, printed) == (3, "")
    summary, _, *lines = report.splitlines()
    rows = [re.split(r"  +", line.strip()) for line in lines]
    assert sorted(row[1:] for row in rows) == [
        ["1", "cachegemm", "work.py:6", "einsum ij,kj->ik", "float16", "300x200, 300x200"],
        ["1", "numpy (not served)", "work.py:7", "dot", "object, float64", "3, 3"],
        ["4", "cachegemm", "work.py:4", "tensordot", "float16", "300x200, 300x200"],
        ["4", "numpy (as fast)", "work.py:5", "dot", "float64", "3, 3"],
    ]
    seconds = [float(row[0]) for row in rows]
    assert seconds == sorted(seconds, reverse=True)
    whole, products = map(float, re.findall(r"([\d.]+) s", summary)[:2])
    assert whole >= products == pytest.approx(sum(seconds), abs=0.006)
    assert list(tmp_path.glob("cachegemm-report-*")) == []


def test_the_report_stays_short_however_many_shapes_there_are(start):
    code = "import numpy as np\nfor n in range(1, 5001): np.ones(n, 'g') @ np.ones(n)"
    report = start(*RUN, "--report", "-c", code)[2].splitlines()
    assert len(report) < 20
    assert report[-1].startswith("and 4082 more")

    # Which rows are the costliest depends on when the process loses its CPU, so this shows all.
    code += "\nimport _cachegemm_run.report as report; report.ROWS = 5000"
    report = start(*RUN, "--report", "-c", code)[2]
    assert re.findall(r" (\d+)  numpy \(not served\) .* other$", report, re.MULTILINE) == ["904"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["no-such-program"], "no file or command 'no-such-program'"),
        (["--report", "-m"], "MODULE"),
        (["--mode"], "--mode must be"),
        (["--mode", "exact", "x.py"], "'exact'"),
        (["-I", "x.py"], "-I"),
        (["-u", "--report", "x.py"], "--report has to come before"),
        (["-u", "-W", "ignore", "-OE", "x.py"], "-E"),
        (["-u", "--check-hash-based-pycs", "never", "-Sm", "x"], "-S"),
    ],
)
def test_a_mistake_gets_one_line(start, words, cause):
    status, printed, said = start(*RUN, *words)
    assert (status, printed, said.count("\n")) == (2, "", 1)
    assert cause in said


def test_a_mistake_in_the_variable_for_the_mode_gets_one_line_too(start):
    status, printed, said = start(*RUN, "-c", "print(1)", CACHEGEMM_MODE="reproducable")
    assert (status, printed, said.count("\n"), "'reproducable'" in said) == (2, "", 1, True)


def test_the_command_agrees_with_the_package_that_it_does_not_import():
    assert _cachegemm_run.command.MODES == _options.MODES
    assert 0 < int(_cachegemm_run.spinning.BRIEF) <= _blas.LONGEST_HARMLESS


def test_the_report_times_lapack_in_a_program_without_products_and_in_its_children(start):
    child = "import numpy as np; np.linalg.svd(np.eye(300))"
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])\n{child}"
    first, unreached, *_, row = start(*RUN, "--report", "-c", code.replace("\n", "; "))[
        2
    ].splitlines()
    assert first.endswith("made no product that cachegemm reaches.")
    seconds, *rest = re.split(r"  +", row.strip())
    assert rest[:3] == ["2", "LAPACK (not reached)", "<string>:1"]
    total = float(re.fullmatch(r"Not reached: (.*) s in LAPACK\.", unreached)[1])
    assert 0 < float(seconds) == pytest.approx(total, abs=0.006)


def test_timing_lapack_changes_no_error(start):
    code = "import numpy as np; np.linalg.inv(np.zeros((2, 2)))"
    status, _, said = start(sys.executable, "-c", code)
    outcome = start(*RUN, "--report", "-c", code)
    assert (outcome[0], outcome[2][: len(said)]) == (status, said)


def test_an_interrupt_while_an_operand_is_described_is_not_lost(start):
    code = """import numpy as np
class Table:
    def __array__(self, dtype=None, copy=None): return np.eye(2)
    @property
    def shape(self): raise SystemExit(9)
np.dot(Table(), np.eye(2))
for _ in range(1000): pass
"""
    assert start(*RUN, "--report", "-c", code)[0] == 9
