"""The benchmarks in bench/ run, and compute right products. Their figures are not judged here."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import children

import cachegemm
from bench import cliffs, libraries, report, scoreboard
from bench.cases import GROUPS, OTHER_BUILD
from bench.products import make_operands

# torch takes seconds to import, and the others' threads would stay in this process.
KEPT_OUT = ("torch", "mkl", "onnxruntime", "pytblis", "faiss")


def run_python(*arguments):
    return children.run([sys.executable, "-m", *arguments], cwd=children.ROOT)


def shrunk(product):
    if product.form == "contraction":
        return replace(product, sides=tuple(2 + side % 5 for side in product.sides))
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
    keys = [report.key(case, 1) for group in GROUPS.values() for case in group.cases]
    assert len(set(keys)) == len(keys)


@pytest.mark.slow
def test_the_scoreboard_merges_runs_and_fills_the_page(tmp_path):
    results, page = tmp_path / "results.json", tmp_path / "page.md"
    for case in ("4x4x4", "8x8x8"):
        options = f"tiny --case {case} --type float32 --threads 1 --results".split()
        assert case in run_python("bench.scoreboard", *options, results)
    assert [row["name"] for row in json.loads(results.read_text())["rows"]] == ["4x4x4", "8x8x8"]
    layers = "<!-- layers:start -->\nfrom another machine\n<!-- layers:end -->"
    page.write_text(f"before\n<!-- cpu:start -->\nold\n<!-- cpu:end -->\n{layers}\nafter")
    report.write_results(page, report.Results.load(results))
    assert layers in page.read_text()
    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1], "old" in lines) == ("before", "after", False)
    assert any("| tiny | numpy |" in line and "(2 of 8 cases)" in line for line in lines)


@pytest.mark.parametrize(("group", "figure"), [("tiny", "2.00"), ("neighbours", "1.00")])
def test_a_groups_figure_is_its_geometric_mean_or_its_worst_case(group, figure):
    rows = [report.Row(group, "", "", 1, 1, {}, "", ratio, (0, 0), None, "") for ratio in (1, 4)]
    assert f"| {figure} (2 of" in report.summary(rows)


@pytest.mark.slow
def test_the_scoreboard_runs_against_another_build(tmp_path):
    copy, results = tmp_path / "src" / "cachegemm", tmp_path / "results.json"
    shutil.copytree(Path(cachegemm.__file__).parent, copy)
    options = ["tiny", "--case", "8x8x8", "--type", "float32", "--threads", "1", "--quick"]
    output = run_python("bench.scoreboard", *options, "--results", results, "--against", tmp_path)
    assert f"| tiny | {OTHER_BUILD} |" in output
    described = report.Results.load(results).libraries
    assert described.keys() == {"cachegemm", OTHER_BUILD}
    assert described[OTHER_BUILD].endswith(str(copy.resolve()))


def test_a_folder_without_a_build_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        scoreboard.main(["--against", str(tmp_path)])
    assert "holds no built cachegemm" in capsys.readouterr().err


@pytest.mark.slow
def test_the_peers_compute_the_layers(tmp_path, require):
    require(all(map(libraries.installed, ("torch", "onnx", "onnxruntime"))), "torch and ONNX")
    results = tmp_path / "results.json"
    options = ["--case", "16x3072x768", "1024x1024x1024", "--threads", "1", "--quick"]
    run_python("bench.scoreboard", "int8", "bfloat16", *options, "--results", results)
    timed = [sorted(row.rival_rates) for row in report.Results.load(results).rows.values()]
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
