"""The benchmarks in bench/ run, and compute right products. Their figures are not judged here."""

import json
import sys
from dataclasses import replace

import pytest
from support import children

from bench import cliffs, libraries, report
from bench.cases import GROUPS
from bench.products import make_operands


def run_python(*arguments):
    return children.run([sys.executable, "-m", *arguments], cwd=children.ROOT)


def shrunk(product):
    m, n, k = (side if side < 20 else 20 + side % 13 for side in (product.m, product.n, product.k))
    return replace(product, m=m, n=n, k=k, stacks=tuple(min(x, 5) for x in product.stacks))


@pytest.mark.parametrize("group", GROUPS)
def test_every_entrant_computes_its_product(group):
    for entrant in (x for case in GROUPS[group].cases for x in (case.ours, *case.rivals)):
        # torch takes seconds to import, and MKL's threads would stay in this process.
        if entrant.library not in ("torch", "mkl") and libraries.installed(entrant.library):
            entrant = entrant._replace(product=shrunk(entrant.product))
            operands = make_operands(entrant.product)
            libraries.run_checked(entrant, operands, libraries.make_call(entrant, operands))
            if entrant.product.dtype != "bool":  # where all true can be right
                with pytest.raises(RuntimeError, match="wrong result"):
                    libraries.run_checked(entrant, operands, lambda: None)


def test_rows_have_distinct_names():
    keys = [report.key(case, 1) for group in GROUPS.values() for case in group.cases]
    assert len(set(keys)) == len(keys)


def test_the_scoreboard_merges_runs_and_fills_the_page(tmp_path):
    results, page = tmp_path / "results.json", tmp_path / "page.md"
    for case in ("4x4x4", "8x8x8"):
        options = f"tiny --case {case} --type float32 --threads 1 --results".split()
        assert case in run_python("bench.scoreboard", *options, results)
    assert [row["name"] for row in json.loads(results.read_text())["rows"]] == ["4x4x4", "8x8x8"]
    page.write_text("before\n<!-- cpu:start -->\nold\n<!-- cpu:end -->\nafter")
    report.write_section(page, "cpu", report.markdown(report.Results.load(results)))
    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1], "old" in lines) == ("before", "after", False)
    assert any("| tiny | numpy |" in line and "(2 of 8 cases)" in line for line in lines)


@pytest.mark.parametrize(("ratios", "verdict"), [((1, 2.2), "yes"), ((1, 2.1), "**no**")])
def test_a_group_is_judged_on_its_geometric_mean(ratios, verdict):
    rows = [report.Row("tiny", "", "", 1, 1, {}, "", ratio, (0, 0), None, "") for ratio in ratios]
    assert report.summary(rows).endswith(f"| {verdict} |")


def test_the_random_problems_cover_every_type_and_run(capsys):
    products = [cliffs.random_product(0, index) for index in range(320)]
    assert len({x.dtype for x in products}) == 15
    assert len({x.orders for x in products}) == 8
    assert len({x.trans for x in products}) == 9
    cliffs.main(["--count", "3"])
    assert "Of 3 problems" in capsys.readouterr().out


def test_the_pytest_benchmark_suite_runs():
    options = ["-q", "-p", "no:cacheprovider", "--benchmark-disable", "-k", "tiny"]
    assert "16 passed" in run_python("pytest", "bench/test_cpu.py", *options)
