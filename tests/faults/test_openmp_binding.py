"""OpenMP pins the main thread if it is told to bind. Our workers still get the process's CPUs."""

import ast
import ctypes.util
import os
import sys

import pytest
from support.children import python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs affinity masks")

PROGRAM = """
import ctypes, os, time
import numpy as np
{first}
ctypes.CDLL("libgomp.so.1")
{then}
before = set(os.listdir("/proc/self/task"))
import cachegemm
a = np.ones((700, 700), np.float32)
cachegemm.gemm(a, a)
workers = set(os.listdir("/proc/self/task")) - before

def is_asleep(worker):
    return open(f"/proc/self/task/{{worker}}/stat").read().rpartition(")")[2].split()[0] == "S"

for _ in range(20):  # a worker chooses its CPUs when it starts, which may be after the product
    while not all(map(is_asleep, workers)):
        time.sleep(0.001)
    time.sleep(0.005)
print((cachegemm.get_num_threads(), [sorted(os.sched_getaffinity(int(x))) for x in workers]))
"""


@pytest.fixture
def cpus(require):
    require(ctypes.util.find_library("gomp"), "libgomp")
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    return sorted(os.sched_getaffinity(0))


def pool(first="", then="", **variables):
    return ast.literal_eval(python(PROGRAM.format(first=first, then=then), **variables))


@pytest.mark.parametrize("threads", [4, 8])
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}], ids=str)
def test_the_workers_get_all_the_places(cpus, binding, threads):
    assert pool(**binding, OMP_NUM_THREADS=str(threads)) == (threads, [cpus] * (threads - 1))


def test_the_default_count_is_that_without_binding(cpus):
    assert pool(OMP_PROC_BIND="true") == pool()


@pytest.mark.parametrize("when", ["first", "then"])
def test_a_mask_of_the_users_own_is_obeyed(cpus, when):
    pinned = {when: f"os.sched_setaffinity(0, [{cpus[-1]}])", "OMP_PROC_BIND": "true"}
    assert pool(**pinned) == (1, [])
    assert pool(**pinned, OMP_NUM_THREADS="4") == (4, [cpus[-1:]] * 3)
