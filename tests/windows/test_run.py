"""On Windows `cachegemm run` is the program's parent, and that must not show."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.children import TIME_LIMIT, environment

import cachegemm

COMMAND = str(Path(sys.executable).with_name("cachegemm.exe"))


def run(*words, **options):
    return subprocess.run(
        [COMMAND, "run", *words],
        env=environment(),
        capture_output=True,
        timeout=TIME_LIMIT,
        **options,
    )


@pytest.mark.parametrize("status", [0, 1, 259, 70000, 0xC0000005, 0xFFFFFFFF])
def test_all_32_bits_of_the_exit_status_are_kept(status):
    code = f"import ctypes; ctypes.windll.kernel32.ExitProcess({status})"
    assert run("-c", code).returncode == status


def test_arguments_arrive_as_they_were_given(tmp_path):
    script = tmp_path / "mój 程序.py"
    script.write_text("import json, sys; print(json.dumps(sys.argv))")
    words = ["", "a b", 'say "x"', "C:\\a b\\", '\\"', "%PATH%", "^&|<>", "*", "ü 环 🙂", "a\nb"]
    assert json.loads(run(str(script), *words).stdout) == [str(script), *words]


def test_a_commands_path_needs_no_suffix():
    done = run(COMMAND.removesuffix(".exe"), "--version")
    assert (done.returncode, cachegemm.__version__ in done.stdout.decode()) == (0, True)


def test_the_streams_carry_any_bytes():
    data = bytes(range(256)) * 1000 + b"\r\n"
    code = "from sys import *; x = stdin.buffer.read(); stdout.buffer.write(x); stderr.write('e')"
    done = run("-c", code, input=data)
    assert (done.stdout, done.stderr) == (data, b"e")


# The child names itself once it runs. Under Wine, killing its launcher any sooner can leave
# a process that is half made, and never ends.
WAITING = """import os, subprocess, sys, time
code = "import os, time; print(os.getpid(), flush=True); time.sleep(300)"
own = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE)
print(os.getpid(), int(own.stdout.readline()), flush=True)
time.sleep(300)
"""


def test_the_program_ends_with_the_command_and_its_own_children_do_not():
    command = [COMMAND, "run", "-c", WAITING]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) as started:
        program, own = (psutil.Process(int(x)) for x in started.stdout.readline().split())
        try:
            started.kill()
            program.wait(60)
            assert own.is_running()
        finally:
            own.kill()


# It has a console to itself, so that the key reaches nothing else.
PRESSING = """import ctypes, signal, subprocess, sys, time
kernel = ctypes.windll.kernel32
kernel.SetConsoleCtrlHandler(None, False)
signal.signal(signal.SIGINT, signal.SIG_IGN)
started = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
started.stdout.readline()
time.sleep(0.3)
kernel.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
print(started.stdout.read().decode().strip(), started.wait())
"""
ENDLESS = """import numpy as np, cachegemm, time
a = np.lib.stride_tricks.sliding_window_view(np.ones(2**22 + 1999, "float32"), 2**22)
cachegemm.gemm(a[:9, :9], a[:9, :9])
try:
    print(flush=True)
    cachegemm.gemm(a, a[::-1].T)
except KeyboardInterrupt:
    time.sleep(0.3)
    print("saved")
    raise {}
"""


@pytest.mark.parametrize(("ending", "status"), [("SystemExit(5)", 5), ("", 0xC000013A)])
def test_ctrl_c_ends_a_long_product_and_the_program_decides_what_follows(ending, status):
    done = subprocess.run(
        [sys.executable, "-c", PRESSING, COMMAND, "run", "-c", ENDLESS.format(ending)],
        env=environment(),
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT,
        creationflags=subprocess.CREATE_NO_WINDOW,
    )
    assert done.stdout.split() == ["saved", str(status)], done.stderr


def test_children_are_reached_through_the_shell_and_by_a_path_in_other_letter_case(tmp_path):
    (tmp_path / "child.py").write_text("import numpy; x = numpy.ones((7, 7)); x @ x")
    code = """import subprocess, sys
subprocess.run(f'"{sys.executable}" child.py', shell=True)
subprocess.run([sys.executable.replace("C:", "c:"), "child.py"])
"""
    report = run("--mode", "reproducible", "--report", "-c", code, cwd=tmp_path).stderr
    assert report.count(b"the program ran") == 1
    assert b" 2  cachegemm  child.py:1  matmul" in report


@pytest.mark.parametrize("name", ["job", "job.bat"])
def test_a_batch_file_is_refused(tmp_path, name):
    (tmp_path / "job.bat").write_text("echo hello")
    done = run(name, cwd=tmp_path)
    assert (done.returncode, b"neither a Python script" in done.stderr) == (2, True)


def test_a_python_that_ignores_pythonpath_is_refused(tmp_path):
    base = Path(sys.base_prefix)
    for file in base / "python.exe", *base.glob("*.dll"), *base.glob("Library/bin/ffi*.dll"):
        shutil.copy(file, tmp_path)
    (tmp_path / "python._pth").write_text("\n".join(filter(None, sys.path)), "utf-8")
    code = "import _cachegemm_run; raise SystemExit(_cachegemm_run.main())"
    command = [tmp_path / "python.exe", "-c", code, "run", "-c", "print('ran')"]
    done = subprocess.run(command, capture_output=True, timeout=TIME_LIMIT)
    assert (done.returncode, done.stdout, b"accelerate()" in done.stderr) == (2, b"", True)
