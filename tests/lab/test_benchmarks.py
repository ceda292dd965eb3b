"""The benchmarks in bench/ run, and compute right products. Their figures are not judged here."""

import re
import shutil
import sys
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from support import children

import cachegemm
from bench import (
    blis,
    cblas,
    cliffs,
    headlines,
    libraries,
    pages,
    pairing,
    records,
    report,
    scoreboard,
)
from bench.cases import GROUPS, OTHER_BUILD, OURS, Case, Entrant
from bench.gpu import tables as gpu_tables
from bench.products import Product, make_operands
from bench.records import Record
from bench.worker import Worker

# torch takes seconds to import, and the others' threads would stay in this process.
KEPT_OUT = ("torch", "mkl", "onnxruntime", "pytblis", "faiss")


def run_python(*arguments):
    return children.run([sys.executable, "-m", *arguments], cwd=children.ROOT)


def shrunk(product):
    if product.form == "contraction":
        return replace(product, sides=tuple(2 + side % 5 for side in product.sides))
    if product.form == "distances":
        return replace(product, m=9)
    if product.form == "search":
        return replace(product, m=min(product.m, 7), n=600)
    m, n, k = (side if side < 20 else 20 + side % 13 for side in (product.m, product.n, product.k))
    return replace(product, m=m, n=n, k=k, stacks=tuple(min(x, 5) for x in product.stacks))


@pytest.mark.parametrize("group", GROUPS)
def test_every_entrant_computes_its_product(group):
    for entrant in (x for case in GROUPS[group].cases for x in (case.ours, *case.rivals)):
        if entrant.library not in KEPT_OUT and libraries.installed(entrant.library):
            entrant = entrant._replace(product=shrunk(entrant.product))
            operands = make_operands(entrant.product)
            libraries.run_checked(entrant, operands, libraries.make_call(entrant, operands))
            if entrant.product.dtype != "bool":  # where all true can be right
                with pytest.raises(RuntimeError, match="wrong result"):
                    libraries.run_checked(entrant, operands, lambda: None)


def test_rows_have_distinct_names():
    for group in GROUPS.values():
        names = {(x.ours.product.name, x.ours.product.dtype) for x in group.cases}
        assert len(names) == len(group.cases)


@pytest.mark.parametrize("page", [pages.README, *pages.PERFORMANCE], ids=lambda x: x.name)
def test_the_docs_agree_with_the_records(page):
    assert "| --- |" in page.read_text("utf-8")
    assert page.read_text("utf-8") == pages.text(page), "run python -m bench.pages"


def test_the_chart_agrees_with_the_records():
    with Image.open(pages.CHART) as image:
        drawn = image.info["Description"]
    assert drawn == headlines.caption(records.machines()[headlines.MACHINE])


def test_the_pages_have_every_section():
    text = "".join(x.read_text("utf-8") for x in pages.PERFORMANCE)
    assert {x[2] for x in pages.SECTION.finditer(text)} == pages.sections().keys()


def test_the_readme_shows_at_most_eight_rows_and_a_loss():
    ratios = [x.ratio for x in headlines.choose(records.machines()[headlines.MACHINE])]
    assert len(ratios) <= 8
    assert min(ratios) < 1


def test_the_records_are_written_as_they_were_read(tmp_path):
    for name, machine in records.machines().items():
        records.save(tmp_path / name, machine)
        assert (tmp_path / name).read_bytes() == (records.FOLDER / f"{name}.toml").read_bytes()


def test_a_gpus_results_become_records_like_the_stored_ones():
    case = {"name": "2048", "dtype": "float32", "operations": 2e9, "errors": {"OpenCL": 1e-6}}
    case |= {"seconds": {"OpenCL": 1e-3, "torch": 2e-3}, "ratios": {"OpenCL": {"torch": 2}}}
    auto = {"dtype": "float32", "size": 256, "ratio": 1, "chosen": "cpu"}
    results = {"driver": "", "groups": {"large": [case]}, "calls": {"a": 1e-5}, "auto": [auto]}
    found, stored = gpu_tables.records(results), records.machines()["h200"].records
    assert found.keys() == {"gpu-large", "gpu-calls", "gpu-auto"}
    assert all(list(x.rows[0]) == list(stored[name].rows[0]) for name, x in found.items())
    assert "| torch | 2.00 (2.00) |  |" in gpu_tables.summary(found)


@pytest.fixture
def made_up_runs(tmp_path, monkeypatch):
    """The scoreboard records in an empty folder. Its ratios are taken from the list."""
    ratios = []

    class Arena(pairing.Arena):
        def worker(self, library):
            return SimpleNamespace(ask=lambda _: library)

        def match(self, cases, threads, effort):
            ratio = ratios.pop(0) if len(ratios) > 1 else ratios[0]
            rivals = (case.rivals[0].library for case in cases)
            return [pairing.Outcome(1e9, {}, x, ratio, (ratio, ratio)) for x in rivals]

    ceilings = dict.fromkeys(["float32", "float64", "memory"], 1e9)
    monkeypatch.setattr(scoreboard, "Arena", Arena)
    monkeypatch.setattr(scoreboard, "_ceilings_on", lambda _: ceilings)
    monkeypatch.setattr(records, "FOLDER", tmp_path)
    monkeypatch.setattr(pages, "write", lambda: None)
    return ratios


def test_a_recorded_group_is_replaced_only_once_the_code_has_changed(made_up_runs, monkeypatch):
    def run(ratio, *groups):
        made_up_runs[:] = [ratio]
        scoreboard.main([*groups, "--write"])
        (machine,) = records.machines().values()
        found = {name: x.rows for name, x in machine.records.items() if name in GROUPS}
        return {name: {x["ratio"] for x in rows} for name, rows in found.items()}

    assert run(0.8, "tiny") == {"tiny": {"0.80"}}
    assert run(1.2, "tiny", "gram") == {"tiny": {"0.80"}, "gram": {"1.20"}}
    monkeypatch.setattr(records, "code", lambda: "changed")
    assert run(0.9, "tiny") == {"tiny": {"0.90"}, "gram": {"1.20"}}


@pytest.mark.parametrize(
    "option", ["--case 4x4", "--skip 4x4", "--type int8", "--threads 1", "--peers numpy", "--quick"]
)
def test_a_part_of_a_group_cannot_be_recorded(option, capsys):
    with pytest.raises(SystemExit):
        scoreboard.main(["tiny", "--write", *option.split()])
    assert f"takes no {option.split()[0]}" in capsys.readouterr().err


@pytest.mark.parametrize(("later", "status"), [([1], 0), ([0.8, 1], 0), ([0.8, 0.7], 1)])
def test_a_loss_to_another_build_must_repeat_and_keeps_its_first_figure(
    later, status, made_up_runs, capsys
):
    made_up_runs[:] = [0.9, *later]
    options = ["tiny", "--case", "8x8x8", "--type", "float32", "--threads", "1", "--against"]
    assert scoreboard.main([*options, str(Path(cachegemm.__file__).parents[1])]) == status
    output = capsys.readouterr().out
    assert f"| tiny | {OTHER_BUILD} | 0.90 " in output
    assert ("0.90, 0.80, 0.70" in output) == bool(status)


def test_a_random_problem_keeps_its_first_figure(monkeypatch, capsys):
    def outcome(arena, product, threads, effort):
        ratio = 0.5 if effort == cliffs.BRIEF else 2
        return pairing.Outcome(1, {"numpy": 1}, "numpy", ratio, (ratio, ratio))

    monkeypatch.setattr(cliffs, "_time", outcome)
    assert cliffs.main(["--only", "1"]) == 0
    assert "| Geometric mean | 0.50 |" in capsys.readouterr().out


def test_rivals_that_trail_sit_out_and_the_closest_gives_the_ratio():
    seconds, turns = {OURS: 1, "near": 1.3, "nearest": 1.2, "behind": 2, "far": 20}, Counter()

    class Arena(pairing.Arena):
        def worker(self, library):
            def ask(request, *_):
                turns[library] += request == "time"
                return seconds[library] / 1000

            return SimpleNamespace(library=library, ask=ask, send=print, receive=list)

    ours, *rivals = (Entrant(x, Product(8, 8, 8, "float32")) for x in seconds)
    arena, case = Arena(), Case("", ours, tuple(rivals))
    (outcome,) = arena.match([case], 1, pairing.FULL)
    assert (outcome.closest, outcome.ratio) == ("nearest", pytest.approx(1.2))
    assert turns == {OURS: 15, "near": 15, "nearest": 15, "behind": 3, "far": 1}
    assert "far" not in arena.match([case], 2, pairing.FULL)[0].rival_rates


@pytest.mark.parametrize(("own", "variables"), [(10, {"BLIS_ARCH_TYPE": "0"}), (1, {})])
def test_blis_gets_other_kernels_only_if_they_beat_its_own_choice(own, variables, monkeypatch):
    def worker(_, given):
        def ask(*_):
            if (number := given.get("BLIS_ARCH_TYPE")) == "6":
                raise ChildProcessError
            return {None: own, "0": 1, "3": 2}[number]

        return nullcontext(SimpleNamespace(ask=ask))

    monkeypatch.setattr(blis, "Worker", worker)
    monkeypatch.setattr(blis, "_numbers", lambda: ["3", "0", "6"])
    assert blis.best_variables.__wrapped__() == variables


@pytest.mark.parametrize(("group", "figure"), [("tiny", "2.00"), ("neighbours", "1.00")])
def test_a_groups_figure_is_its_geometric_mean_or_its_worst_case(group, figure):
    rows = [{"threads": "1", "closest": "", "ratio": x} for x in "14"]
    assert f"| {figure} (2 of" in report.summary({group: Record({}, rows)})


@pytest.fixture
def other_build(tmp_path):
    """A copy of this build without its lab, whose private packages have other names."""
    copy = tmp_path / "src" / "cachegemm"
    shutil.copytree(Path(cachegemm.__file__).parent, copy, ignore=shutil.ignore_patterns("lab"))
    for name in "_base", "_backends":
        (copy / name).rename(copy / f"{name}_of_old")
    for file in copy.rglob("*.py"):
        file.write_text(re.sub(r"\b(_base|_backends)\b", r"\1_of_old", file.read_text()))
    return copy


def test_a_worker_needs_only_the_public_names_of_another_build(other_build):
    with Worker(OTHER_BUILD, {"PYTHONPATH": str(other_build.parent)}) as worker:
        assert worker.ask("describe").endswith(str(other_build))
        for group in GROUPS.values():
            _, product, mode = group.cases[0].ours
            if product.form != "from C" or cblas.path(OURS):
                entrant = Entrant(OTHER_BUILD, shrunk(product), mode)
                worker.ask("set_up", 1, [entrant.product])
                assert min(worker.ask("prepare", entrant), worker.ask("time", entrant, 0)) > 0


@pytest.mark.slow
def test_the_scoreboard_runs_against_another_build(other_build, capsys):
    options = ["tiny", "--case", "8x8x8", "--type", "float32", "--threads", "1", "--quick"]
    scoreboard.main([*options, "--against", str(other_build.parents[1])])
    output = capsys.readouterr().out
    assert f"| tiny | {OTHER_BUILD} |" in output
    assert f"the build in {other_build.resolve()}" in output


def test_a_folder_without_a_build_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        scoreboard.main(["--against", str(tmp_path)])
    assert "holds no built cachegemm" in capsys.readouterr().err


@pytest.mark.slow
def test_the_peers_compute_the_layers(require):
    require(all(map(libraries.installed, ("torch", "onnx", "onnxruntime"))), "torch and ONNX")
    options = ["--case", "16x3072x768", "1024x1024x1024", "--threads", "1", "--quick"]
    lines = run_python("bench.scoreboard", "int8", "bfloat16", *options).splitlines()
    timed = [sorted(re.findall("torch|onnxruntime", x)) for x in lines if " 1t " in x]
    assert timed == 2 * [["onnxruntime", "torch"]] + 2 * [["torch"]]


def test_the_random_problems_cover_every_type_and_run(capsys):
    products = [cliffs.random_product(0, index) for index in range(320)]
    assert len({x.dtype for x in products}) == 15
    assert len({x.orders for x in products}) == 8
    assert len({x.trans for x in products}) == 9
    cliffs.main(["--count", "3"])
    assert "Of 3 problems" in capsys.readouterr().out


@pytest.mark.slow
def test_the_pytest_benchmark_suite_runs():
    options = ["-q", "-p", "no:cacheprovider", "--benchmark-disable", "-k", "tiny"]
    assert "16 passed" in run_python("pytest", "bench/test_cpu.py", *options)
