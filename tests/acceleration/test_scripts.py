"""`cachegemm run` finds console scripts, and reads standard input."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipapp
from pathlib import Path

import pytest
from support.children import TIME_LIMIT, environment

from _cachegemm_run import scripts

from .helpers import IS_SERVED, RUN

posix = pytest.mark.posix("needs first lines that name an interpreter")
SHOW = f"import sys{IS_SERVED}print(is_served(), sys.argv[1:])"
PROMISED = [*RUN, "--mode", "reproducible"]


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Return a function that makes a command on the PATH."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)

    def command(name, text):
        (folder / name).write_text(text, "utf-8")
        (folder / name).chmod(0o755)
        return str(folder / name)

    return command


def test_it_runs_pytest_although_a_folder_has_that_name(start, tmp_path):
    (tmp_path / "pytest").mkdir()
    (tmp_path / "test_it.py").write_text(f"{IS_SERVED}def test_it(): assert is_served()")
    words = ["--report", "pytest", "-q", "test_it.py"]
    status, printed, report = start(*PROMISED, *words, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert (status, "1 passed" in printed, "test_it.py:6" in report) == (0, True, True), printed


def test_a_command_needs_only_its_entry_point(start, tmp_path):
    (info := tmp_path / "site" / "tool-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: tool\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[console_scripts]\nmy-tool = tool:Tool.main [x]\n")
    (info.parent / "tool.py").write_text(f"""import sys{IS_SERVED}
class Tool:
    def main():
        print(is_served(), sys.argv, "" in sys.path)
        return 5
""")
    outcome = start(*PROMISED, "-u", "my-tool", "-c", "two words", path=info.parent)
    assert outcome == (5, "True ['my-tool', '-c', 'two words'] False\n", "")


@pytest.mark.parametrize("python", ["python", sys.executable], ids=["name", "path"])
def test_this_python_may_be_named(start, python):
    assert start(*PROMISED, python, "-c", SHOW, "x") == (0, "True ['x']\n", "")
    status, _, said = start(*RUN, python, "-I", "-c", SHOW)
    assert (status, "with -I" in said) == (2, True)


def test_what_python_would_run_comes_before_a_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert scripts.resolve("pytest") != ["pytest"]
    Path("pytest").write_text(SHOW)
    assert scripts.resolve("pytest") == ["pytest"]
    Path("pytest").unlink()
    Path("pytest").mkdir()
    Path("pytest", "__main__.py").write_text(SHOW)
    assert scripts.resolve("pytest") == ["pytest"]
    for name in "missing.py", os.path.join("missing", "pytest"):
        assert scripts.resolve(name) == [name]


@posix
def test_a_script_on_the_path_has_to_be_this_pythons(command, tmp_path, monkeypatch):
    other = tmp_path / "python3"
    other.symlink_to(sys.executable)  # as in another virtual environment
    foreign = command("foreign", f"#!{other}\n{SHOW}")
    with pytest.raises(scripts.NotRunnableError, match=f"is run by {other}"):
        scripts.resolve("foreign")
    assert scripts.resolve(foreign) == [foreign]
    own = command("own", f"#!{sys.executable}\n{SHOW}")
    assert scripts.resolve("own") == [own]
    by_env = command("by-env", f"#!/usr/bin/env -S {Path(sys.executable).name} -u\n{SHOW}")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    assert scripts.resolve("by-env") == ["-u", by_env]


@posix
def test_a_commands_own_options_are_obeyed_or_refused(command, start):
    command("optimised", f"#!{sys.executable} -O\nprint(__debug__)")
    assert start(*RUN, "--", "optimised", "-I") == (0, "False\n", "")
    command("isolated", f"#!{sys.executable} -I\n")
    status, _, said = start(*RUN, "isolated")
    assert (status, "with -I" in said) == (2, True)


@posix
def test_other_programs_are_refused(command):
    shell = command("job", "#!/bin/sh\necho hello there\n")
    for name in "job", shell, "ls", shutil.which("ls"):
        with pytest.raises(scripts.NotRunnableError, match="neither a Python script"):
            scripts.resolve(name)


def test_the_launchers_that_installers_write_are_known(command, tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path / "bin"))
    long = command("long", f"#!/bin/sh\n'''exec' \"{sys.executable}\" \"$0\" \"$@\"\n' '''\n{SHOW}")
    assert scripts.resolve("long") == [long]

    command("conda-tool.exe", "MZ\0")
    script = command("conda-tool-script.py", SHOW)
    assert scripts.resolve("conda-tool") == [script]

    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__main__.py").write_text(SHOW)
    zipapp.create_archive(tmp_path / "app", tmp_path / "app.zip")
    launcher = command("pip-tool.exe", "")
    Path(launcher).write_bytes(b"MZ\0" + (tmp_path / "app.zip").read_bytes())
    assert scripts.resolve("pip-tool") == [launcher]


@pytest.mark.parametrize(("words", "seen"), [([], []), (["-u"], []), (["-", "x"], ["x"])])
def test_the_program_may_come_from_a_pipe(start, words, seen):
    status, printed, report = start(*PROMISED, "--report", *words, stdin=SHOW)
    assert (status, printed, "<stdin>:6" in report) == (0, f"True {seen}\n", True)


@posix
def test_a_terminal_gets_pythons_prompt(tmp_path):
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"{IS_SERVED}\nraise SystemExit(40 + is_served())\n".encode())
    variables = environment(HOME=str(tmp_path), PYTHON_BASIC_REPL="1")
    done = subprocess.run(
        PROMISED, stdin=terminal, capture_output=True, env=variables, timeout=TIME_LIMIT
    )
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, b">>> " in done.stderr) == (41, True)
