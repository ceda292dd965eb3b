"""`python -m bench.microarch` covers every tuned number, and changes one only on evidence."""

import random
import subprocess

import numpy as np
import pytest
from support.children import ROOT
from support.paths import instruction_sets

import cachegemm
from bench.microarch import __main__ as command
from bench.microarch import families, finding, rows
from bench.microarch.families import Case
from bench.microarch.probes import PROBES
from cachegemm._backends import cpu
from cachegemm._backends.cpu import _settings
from cachegemm._machine import _caches
from cachegemm.lab._verify import WrongResultError

FIELD = "paths.gram_side"


@pytest.fixture(autouse=True, scope="module")
def _free_the_operands():
    yield
    for cached in families._pool, families._results, families._packed, families._vectors:
        cached.cache_clear()


def finder(field):
    return finding.Finder(field, PROBES[field], rows.usual(), 2, random.Random(field))


def test_every_field_has_a_probe():
    assert FIELD in rows.FIELDS
    assert sorted(PROBES) == sorted(rows.FIELDS)


def test_a_changed_row_steers_the_engine_and_then_goes():
    x = np.ones((3000, 100), np.float32)
    with rows.in_force({**rows.usual(), FIELD: 200}):
        assert rows.present()[1][FIELD] == 200
        assert cachegemm.plan(x.T, x).path == "blocked"
    assert cachegemm.plan(x.T, x).path == "blocked-gram"


@pytest.fixture
def _one_machine(monkeypatch):
    """Which plans a field can change depends on the kernels and the caches."""
    if "avx2" not in instruction_sets():
        pytest.skip("needs AVX2")
    sizes = enumerate((32 << 10, 512 << 10, 32 << 20), 1)
    report = {level: {"size": size, "line": 64, "ways": 8} for level, size in sizes}
    monkeypatch.setattr(_settings, "cache_info", lambda: _caches.from_report(report, "system"))
    with cpu.overridden("avx2"):
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("_one_machine")
def test_every_probe_changes_a_plan_and_no_result():
    idle = []
    for field, probe in PROBES.items():
        row = rows.usual()
        values = [row[field], *probe.candidates(row[field])]
        trials = finder(field).trials(probe.families, values)
        trial = next((x for x in trials if len(set(x.plans.values())) > 1), None)
        if trial is None:
            idle += [] if probe.needs else [field]
        elif not field.startswith("strassen"):  # whose products take seconds
            extremes = [{**row, field: x} for x in (min(values), max(values))]
            finding.check_results(trial.case, extremes, field)
    assert idle == []


def test_a_value_that_changes_a_result_stops_the_run():
    case = Case("a case", lambda: np.array([rows.present()[1][FIELD]]), tuple)
    with pytest.raises(WrongResultError, match="gram_side = 7 changes the result of a case"):
        finding.check_results(case, [rows.usual(), {**rows.usual(), FIELD: 7}], FIELD)


@pytest.fixture
def clock(monkeypatch):
    """Put a function of a case and a row in place of the timings."""
    monkeypatch.setattr(finding, "check_results", lambda *_: None)
    monkeypatch.setattr(finding.Watch, "crowding", lambda _: 0)
    return lambda function: monkeypatch.setattr(finding, "seconds", function)


def mirroring_pays_from(side):
    def seconds(case, row):
        n = int(case.name.split("x")[1])
        return 1 if (n >= row[FIELD]) == (n >= side) else 1.2

    return seconds


def test_it_walks_to_the_best_value_and_prints_the_row(clock, capsys):
    clock(mirroring_pays_from(320))
    command.main(["gram_side", "--from-usual"])
    printed = capsys.readouterr().out
    assert "| `paths.gram_side` | 40 | 320 | changed | against 40: 10: 0.83" in printed
    assert " ".join(printed.split()).endswith("USUAL, .paths.gram_side = 320},")


def test_the_best_value_is_kept(clock):
    clock(mirroring_pays_from(40))
    assert finder(FIELD).find()[:2] == (40, "kept: no value is faster")


@pytest.mark.parametrize("noise", [0.05, 1])
def test_noise_changes_nothing(clock, noise):
    rng = random.Random(0)
    clock(lambda *_: rng.lognormvariate(0, noise))
    assert finder(FIELD).find().value == 40


def test_a_lead_that_does_not_last_changes_nothing(clock, monkeypatch):
    calls, take_turns, lucky = [], finding.take_turns, mirroring_pays_from(320)
    monkeypatch.setattr(finding, "take_turns", lambda *x: calls.append(x) or take_turns(*x))
    clock(lambda *x: lucky(*x) if len(calls) == 1 else 1)
    assert finder(FIELD).find()[:2] == (40, "kept: no win on new cases")


def test_a_busy_machine_changes_nothing(clock, monkeypatch):
    clock(mirroring_pays_from(320))
    monkeypatch.setattr(finding.Watch, "crowding", lambda _: 1.5)
    assert finder(FIELD).find()[:2] == (40, "kept: too noisy to tell")


def test_a_real_run_of_one_field(capsys):
    command.main(["slight_converted_work"])
    assert "| `paths.slight_converted_work` |" in capsys.readouterr().out


def test_an_unknown_field_is_refused(capsys):
    with pytest.raises(SystemExit):
        command.main(["gram"])
    assert "'gram' is no field" in capsys.readouterr().err


@pytest.mark.posix("needs cc")
def test_the_printed_row_compiles_in_the_table():
    row = {**rows.usual(), "paths.bfloat_rows": 2**63 - 1, "threads.least_share": 1 / 3, FIELD: 9}
    entry, opening = rows.as_c(row), "rows[] = {\n"
    assert ".paths.bfloat_rows = PTRDIFF_MAX" in entry
    source = (ROOT / "csrc/machine/microarch.c").read_text()
    assert opening in source
    compiler = ["cc", "-std=c11", "-Wall", "-Werror", "-fsyntax-only", "-Icsrc", "-xc", "-"]
    text = source.replace(opening, f"{opening}{entry}\n")
    subprocess.run(compiler, input=text, text=True, cwd=ROOT, check=True)


def test_the_fit_finds_prices_that_explain_the_times(monkeypatch):
    pytest.importorskip("scipy")
    from bench.microarch import prices

    present = cpu.machine().arch.rivals.prices
    true = np.array(
        [[getattr(present[x], y) for y in prices.COUNTS] for x in range(len(prices.WAYS))]
    )
    true *= np.random.default_rng(0).uniform(0.5, 2, true.shape)
    monkeypatch.setattr(
        prices, "nanoseconds", lambda x: (prices.counts_of(x) * true).sum((1, 2)).tolist()
    )
    found = list(prices.samples(150, 0, {}, prices.DRAWS[:2]))
    prices.drawn._values.cache_clear()
    fitted = prices.fit(found)
    ours, theirs = (x @ fitted.ravel() for x in prices.shares_of(found))
    assert len(found) > 200
    assert np.quantile(abs(np.log([ours, theirs])), 0.9) < 0.05
    compiler = ["cc", "-std=c11", "-Wall", "-Werror", "-fsyntax-only", "-Icsrc", "-xc", "-"]
    text = f'#include "machine/microarch.h"\nconst cg_work list[] = {{\n{prices.as_c(fitted)}\n}};'
    subprocess.run(compiler, input=text, text=True, cwd=ROOT, check=True)
