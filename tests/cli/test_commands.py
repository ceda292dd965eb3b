"""The reporting commands: their tables, JSON, CSV and charts, and their refusals."""

import csv
import json
import re
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from support import children
from support.system import WINDOWS

import cachegemm
from cachegemm._backends import cpu
from cachegemm._machine import _profile
from cachegemm.cli import _parser
from cachegemm.lab import _bench, _steps

EXPERIMENTS = {
    "pad --size 64": ["plain loop", "blocked", "gemm", "numpy", "*80", "misaligned"],
    "ladder --size 128": ["plain loop", "transposed b", "packed", "SIMD", "threads", "Strassen"],
    "sweep --sizes 56:72:8": ["56", "64", "72", "numpy"],
    "plan 8 8 8 --capacity 16": ["kernel", "roofline", "1,024", "576", "640", "256"],
    "probe": ["L1", "ways", "latency", "cpuinfo", "FMA peak", "DRAM stride"],
    "tune --budget 0.3 --dtype float32": ["float32", "result", "Nothing was written"],
}


@pytest.mark.usefixtures("profile_file")
@pytest.mark.parametrize("line", EXPERIMENTS)
def test_an_experiment_prints_a_table_and_writes_its_files(cli, line):
    run = cli(f"{line} --csv records.csv --plot chart.SVG")
    assert run.status == 0, run.err
    assert [word for word in EXPERIMENTS[line] if word not in run.out] == []
    assert re.match(r" *\d+% ", run.err)
    machine = run.out.splitlines()[0]
    assert machine in Path("chart.SVG").read_text("utf-8")
    bar = " -" if WINDOWS else "━"  # rich takes a stream there for an old console
    assert bar in run.out or line.startswith("tune")  # in so short a time it may finish no duel

    report = cli(f"{line} --json --csv records.csv").json()
    with open("records.csv", newline="") as stream:
        written = list(csv.DictReader(stream))
    assert (report["experiment"], report["machine"]) == (line.split()[0], machine)
    assert report["finding"].endswith(".")
    assert written == [
        {key: "" if value is None else str(value) for key, value in record.items()}
        for record in report["records"]
    ]


@pytest.mark.usefixtures("profile_file")
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", ["COMMAND"]),
        ("fly", ["fly"]),
        ("pad --size 0", ["size", "0"]),
        ("pad --size 1000000", ["memory"]),
        ("pad --pads 0,x", ["--pads", "0,x"]),
        ("pad --pads 0,,16", ["--pads"]),
        ("pad --pads -16", ["pads", "-16"]),
        ("pad --operand d", ["--operand"]),
        ("pad --csv nowhere/x.csv", [str(Path("nowhere/x.csv"))]),
        ("pad --plot nowhere/x.png", [str(Path("nowhere/x.png"))]),
        ("pad --plot x.doc", ["x.doc", ".png"]),
        ("pad --backend cpu --device 0", ["cpu"]),
        ("pad --device no-such-card", ["OpenCL"]),
        ("ladder --size 8", ["size", "128"]),
        ("ladder --size 1000000", ["memory"]),
        ("sweep --sizes 3001:4000:1", ["would run for", "30 minutes"]),
        ("sweep --sizes 1:1000000000000:1", ["sizes", "1000"]),
        ("sweep --sizes 9:1:1", ["sizes"]),
        ("sweep --sizes 1:9:0", ["--sizes"]),
        ("ladder --size 256x256x128", ["cube"]),
        ("plan 8 8", ["M N K", "2 sides"]),
        ("plan 8x8x8 8", ["MxNxK", "4 sides"]),
        ("plan 8xx8", ["8xx8"]),
        ("plan 1000000 1000000 1000000", ["memory"]),
        ("plan 8 0 8", ["n must"]),
        ("plan 8 8 8 --tile 4x4", ["capacity"]),
        ("plan 8 8 8 --capacity 16 --tile 4", ["tile"]),
        ("plan 8 8 8 --dtype wood", ["wood"]),
        ("bench --size 1000000", ["memory"]),
        ("bench --size 4x4", ["4x4"]),
        ("bench --size 6000 --dtype int8", ["hours"]),
        ("tune --budget 0", ["budget"]),
        ("tune --budget nan", ["budget"]),
        ("tune --dtype int8", ["int8"]),
        ("tune --start kc", ["--start"]),
        ("tune --start kc=0", ["kc", "0"]),
        ("tune --start colour=3", ["colour"]),
        ("tune --start kernel=none", ["kernel", "none"]),
        ("tune --show --reset", ["--reset"]),
    ],
)
def test_a_mistake_gets_one_line_before_any_timing(cli, line, words, monkeypatch):
    monkeypatch.setattr("cachegemm.lab._guards.get_num_threads", lambda: 1)
    cli(line).assert_refused(*words)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ("5x6x7", [5, 6, 7]),
        ("5X6X7", [5, 6, 7]),
        ("5 --dtype int8 6 7", [5, 6, 7]),
        ("5", [5, 5, 5]),
    ],
)
def test_plan_takes_every_form_of_size(cli, size, expected):
    settings = cli(f"plan {size} --json").json()["settings"]
    assert [settings[x] for x in "mnk"] == expected


@pytest.mark.usefixtures("busy_machine")
@pytest.mark.parametrize(
    "line", ["bench --size 16", "pad --size 64", "ladder --size 128", "sweep --sizes 56:72:8"]
)
def test_a_busy_machine_gets_no_figure_for_a_verdict(cli, line):
    report = cli(f"{line} --json").json()
    assert {x["verdict"] for x in report["records"]} - {"baseline"} == {"too noisy to tell"}
    assert re.search("too noisy to tell.* used 1.5 CPUs", report["finding"])


@pytest.mark.parametrize("line", ["pad --size 128x128x128", "ladder --size 128"])
def test_a_time_that_was_scaled_up_is_marked(cli, line, monkeypatch):
    monkeypatch.setattr(_steps, "affordable_rows", lambda *_: 128)
    assert "~" not in cli(line).out
    monkeypatch.setattr(_steps, "affordable_rows", lambda x, *_: 8 if x is _steps.PLAIN else 128)
    out = cli(line).out
    assert re.search(r"plain loop[^~]{,200}~\d", out)
    assert "all 128 rows from the time of 8 rows for plain loop." in out


def test_pad_explains_its_sets(cli):
    l1 = cli("pad --size 64 --json").json()["records"][0]["l1_sets"]
    words = " ".join(cli("pad --size 64").out.split())
    assert f"{l1} of L1's {cachegemm.cache_info().l1.sets}" in words


def test_a_chart_without_matplotlib_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.backend_bases", None)
    cli("pad --plot x.png").assert_refused("cachegemm[plot]")


def test_info(cli):
    facts, text = cli("info --json").json(), cli("info").out
    assert facts["caches"]["l1"]["size"] == cachegemm.cache_info().l1.size
    assert facts["threads"] == cachegemm.get_num_threads()
    assert [x["name"] for x in facts["devices"]] == [x.name for x in cachegemm.devices()]
    assert facts["kernels"]["float32"]["kernel"].startswith(f"f32_{cpu.isa()}")
    shown = [facts["cpu"], facts["kernels"]["int8"]["kernel"], facts["caches"]["source"]]
    assert [word for word in shown if word not in text] == []


def test_bench_checks_and_compares_typical_cases(cli, monkeypatch):
    cases = [x._replace(m=min(x.m, 9), n=min(x.n, 17), k=min(x.k, 33)) for x in _bench.CPU_CASES]
    monkeypatch.setattr(_bench, "CPU_CASES", cases)
    monkeypatch.setattr(_bench, "BUDGET_SECONDS", 1e-9)
    run = cli("bench")
    assert "Every result passed its check" in run.out
    assert [x.dtype for x in cases if x.dtype not in run.out] == []


def test_bench_says_when_numpy_is_held_to_other_kernels(cli, monkeypatch):
    monkeypatch.setattr(_bench, "BUDGET_SECONDS", 1e-9)
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)
    assert "OPENBLAS_CORETYPE" not in cli("bench --size 8").out
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    assert "OPENBLAS_CORETYPE" in cli("bench --size 8").out


def test_bench_on_each_backend(cli, where):
    flags = [word for name, value in where.items() for word in (f"--{name}", value)]
    records = cli("bench --size 16,3x5x7 --json", *flags).json()["records"]
    assert [x["shape"] for x in records] == ["16x16x16", "3x5x7"]
    assert all((x["resident_gops"] is None) == (where["backend"] == "cpu") for x in records)


def test_bench_fails_on_a_wrong_product(cli, monkeypatch):
    monkeypatch.setattr(_bench, "gemm", lambda a, b, c: cachegemm.gemm(a, b, c, alpha=1.001))
    run = cli("bench --size 16")
    assert (run.status, run.out) == (1, "")
    assert "gemm gave a wrong result" in run.err


def test_show_and_reset(cli, profile_file):
    _profile.write(_profile.Profile({"float32": {"kc": 96}}, {}), profile_file)
    assert "float32: kc=96" in cli("tune --show").out
    assert cli("tune --show --json").json()["cpu"] == {"float32": {"kc": 96}}
    assert cli("tune --reset --json").json()["removed"]
    assert not profile_file.exists()
    assert "no profile" in cli("tune --reset").out


def test_both_entry_points():
    script = Path(sys.executable).with_name("cachegemm")
    module = children.run([sys.executable, "-m", "cachegemm", "--version"])
    assert module == children.run([script, "--version"])
    assert json.loads(children.run([script, "info", "--json"]))["version"] in module
    assert module.split()[1] == cachegemm.__version__ == version("cachegemm")


def test_a_bad_environment_value_gets_one_line():
    child = "import sys; from cachegemm.cli import main; sys.stderr = sys.stdout; main(['info'])"
    text = children.python(child, CACHEGEMM_ISA="abacus")
    assert re.fullmatch(r"cachegemm: error: CACHEGEMM_ISA .*abacus.*", text)


def test_the_manual_names_every_command_and_flag():
    manual = "".join(
        (children.ROOT / "docs" / x).read_text() for x in ("command-line.md", "lab.md")
    )
    commands = _parser()._subparsers._group_actions[0].choices
    flags = {x for parser in commands.values() for x in parser._option_string_actions}
    assert [x for x in (*commands, *flags) if x not in manual] == []
