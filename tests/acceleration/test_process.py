"""Nesting, undoing, overrides, threads, signals, `fork`, and a numpy that resists."""

import os
import pickle
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.children import in_child, python
from support.data import full_range, mixed

import cachegemm

from .helpers import assert_unchanged, runs_on_our_kernels, taking_all

TINY, HALVES = np.ones((2, 2)), np.ones((32, 32), "float16")


def in_force():
    if runs_on_our_kernels(lambda: TINY[0].dot(TINY[0])):
        return "reproducible"
    return "standard" if runs_on_our_kernels(lambda: HALVES.dot(HALVES)) else None


def test_it_nests_and_is_undone():
    assert in_force() is None
    with cachegemm.accelerate():
        assert in_force() == "standard"
        with cachegemm.accelerate(mode="Reproducible"):
            with cachegemm.accelerate():
                assert in_force() == "reproducible"
            assert in_force() == "reproducible"
        assert in_force() == "standard"
    assert in_force() is None


def test_it_may_be_undone_out_of_order_and_twice():
    first, second = cachegemm.accelerate(), cachegemm.accelerate(mode="reproducible")
    first.undo()
    first.undo()
    assert in_force() == "reproducible"
    second.undo()
    assert in_force() is None


def test_an_exception_ends_it_and_a_bad_mode_starts_nothing():
    with pytest.raises(KeyError), cachegemm.accelerate():
        raise KeyError
    with pytest.raises(ValueError, match=r"^mode must be one of"):
        cachegemm.accelerate(mode="exact")
    assert in_force() is None


def test_numpys_functions_stay_the_objects_that_they_were():
    names = ["matmul", "dot", "inner", "tensordot", "einsum"]
    before = [getattr(np, name) for name in names]
    with taking_all():
        for name, function in zip(names, before, strict=True):
            assert getattr(np, name) is function is pickle.loads(pickle.dumps(function))
        assert runs_on_our_kernels(lambda: before[1](TINY, TINY))


class Overriding:
    def __array_function__(self, function, *_):
        return function is np.dot, function is np.einsum

    def __array_ufunc__(self, ufunc, *_):
        return ufunc is np.matmul


class Tagged(np.ndarray):
    __array_priority__ = 5

    def __array_finalize__(self, model):
        self.tag = getattr(model, "tag", None)


FUNCTIONS = [np.matmul, np.dot, np.inner, np.vdot, lambda a, b: np.einsum("ij,j...", a, b)]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_overrides_come_first(function):
    assert_unchanged(lambda: function(TINY, Overriding()), served=False)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_subclasses(function):
    plain = np.arange(1.0, 5).reshape(2, 2)
    tagged = plain.view(Tagged)
    tagged.tag = "mine"
    kinds = [plain, tagged, np.matrix(plain), np.ma.masked_array(plain, plain > 3)]
    for a in kinds:
        for b in [*kinds, plain[0], np.stack([plain] * 3)]:
            assert_unchanged(lambda a=a, b=b: function(a, b), served=None)
            assert_unchanged(lambda a=a, b=b: getattr(function(a, b), "tag", 0), served=None)


def test_a_mapped_file_is_served(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "int32", (3, 3))
    assert_unchanged(lambda: np.dot(mapped, mapped))
    assert_unchanged(lambda: mapped @ mapped)


def test_no_reference_is_lost_or_kept():
    a, out = np.full((4, 4), 1e300), np.empty((4, 4))
    watched = (a, out, a.dtype, None)

    def counts_after(rounds):
        for _ in range(rounds):
            a @ a, np.dot(a, a, out), a.dot(out), np.inner(a, a.tolist()), np.vdot(a, a)
            np.einsum("ij,jk", a, a), np.dot(out, out, out), np.dot(a, 2)
        return np.array([sys.getrefcount(x) for x in watched])

    with taking_all(), np.errstate(all="ignore"):
        before = counts_after(5)
        assert (abs(counts_after(200) - before) < 100).all()


def test_threads_may_multiply_while_others_switch_it():
    a = full_range((70, 70), "int32")
    expected = a @ a

    def work(index):
        for _ in range(30):
            with cachegemm.accelerate(mode=["standard", "reproducible"][index % 2]):
                assert (np.dot(a, a) == expected).all()
            assert (a @ a == expected).all()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert in_force() is None


@pytest.mark.parametrize("function", [np.matmul, np.dot])
def test_a_long_product_lets_other_threads_run(function):
    a, out = np.ones((900, 900), "int64") << 40, np.full((900, 900), -1)
    with cachegemm.accelerate():
        thread, midway = threading.Thread(target=function, args=(a, a, out)), False
        thread.start()
        while thread.is_alive():
            midway |= len(set(out[::100, ::100].flat)) > 1
        thread.join()
    assert midway


@pytest.mark.posix("needs a timer signal")
@pytest.mark.slow
@pytest.mark.parametrize("function", ["matmul", "dot"])
@in_child
def test_ctrl_c_waits_for_the_product_as_in_numpy(function):
    a, out = np.full((900, 900), 1 + 2**40), np.zeros((900, 900), int)
    cachegemm.accelerate()
    signal.signal(signal.SIGALRM, signal.default_int_handler)

    def interrupted():
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        getattr(np, function)(a, a, out)
        time.sleep(10)

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (out == a[0] @ a[0]).all()


@pytest.mark.posix("forks")
@in_child
def test_it_stays_in_force_after_fork():
    a = mixed((300, 300), "float32")
    with cachegemm.accelerate(mode="reproducible") as acceleration:
        expected = a @ a
        if (child := os.fork()) == 0:
            right = (a @ a == expected).all() and in_force() == "reproducible"
            acceleration.undo()
            os._exit(not (right and in_force() is None))
    assert os.waitpid(child, 0)[1] == 0


COUNT_WORKERS = """import os, psutil, numpy as np, cachegemm
def started_by_a_product():
    before = psutil.Process().num_threads()
    np.ones((500, 500), "float16") @ np.ones((500, 500), "float16")
    return psutil.Process().num_threads() - before
cachegemm.accelerate()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
with_two_cores = pytest.mark.skipif(cachegemm.get_num_threads() < 2, reason="needs two cores")


@on_linux
@with_two_cores
def test_no_worker_is_there_for_python_to_warn_of_at_a_fork():
    code = f"""{COUNT_WORKERS}
for _ in range(3):
    print(started_by_a_product() > 0)
    if not os.fork():
        os._exit(0)
    os.wait()
    print(len(os.listdir("/proc/self/task")))
"""
    assert python(code).split() == ["True", "1"] * 3


@with_two_cores
def test_limits_on_the_blas_hold_for_us():
    pytest.importorskip("threadpoolctl")
    code = f"""{COUNT_WORKERS}import threadpoolctl
with threadpoolctl.threadpool_limits(1, "blas"):
    print(started_by_a_product())
print(started_by_a_product() > 0)
"""
    assert python(code).split() == ["0", "True"]
    assert python(COUNT_WORKERS + "print(started_by_a_product())", OPENBLAS_NUM_THREADS="1") == "0"


SPINNING = """import os, time
os.environ.pop("OPENBLAS_THREAD_TIMEOUT", None)
{before}
import numpy as np, cachegemm
from acceleration.helpers import runs_on_our_kernels
cachegemm.accelerate()
a = np.ones((400, 400))
time.sleep(0.3)
assert (a @ a == 400).all()
start = time.process_time()
time.sleep(0.05)
print(time.process_time() - start > 0.005, runs_on_our_kernels(lambda: a @ np.ones((400, 50))))
"""
with_openblas = pytest.mark.skipif(
    "openblas" not in np.show_config("dicts")["Build Dependencies"]["blas"]["name"],
    reason="numpy has another BLAS",
)


@with_openblas
@with_two_cores
def test_the_one_setting_stops_the_spinning_and_lets_us_take_thin_products():
    setting = "os.environ['OPENBLAS_THREAD_TIMEOUT'] = '18'"
    assert python(SPINNING.format(before=setting)) == "False True"


@pytest.mark.posix("OpenBLAS never spins on Windows")
@with_openblas
@with_two_cores
@pytest.mark.parametrize("before", ["", "os.environ['OPENBLAS_THREAD_TIMEOUT'] = '28'"])
def test_workers_that_go_on_spinning_keep_their_products(before):
    assert python(SPINNING.format(before=before)).split()[1] == "False"


@on_linux
@pytest.mark.parametrize("threads", [4, pytest.param(8, marks=pytest.mark.slow)])
def test_the_threads_of_the_blas_and_the_environment_are_left_alone(threads):
    """OpenBLAS's threaded LU hangs if its workers have been stopped."""
    pytest.importorskip("scipy")
    code = f"""import faulthandler, os, subprocess
os.environ.pop("OPENBLAS_THREAD_TIMEOUT", None)
import numpy as np, scipy.linalg, threadpoolctl, cachegemm
threadpoolctl.threadpool_limits({threads})
def work():
    np.ones((300, 300), "float16") @ np.ones((300, 300), "float16")
    return scipy.linalg.lu_factor(np.eye(200))[0].trace() + np.linalg.inv(np.eye(200)).trace()
faulthandler.dump_traceback_later(60, exit=True)
environment, _ = subprocess.check_output("env"), work()
threads = {{x: os.sched_getaffinity(int(x)) for x in os.listdir("/proc/self/task")}}
with cachegemm.accelerate():
    print(work(), all(os.sched_getaffinity(int(x)) == cores for x, cores in threads.items()))
print(subprocess.check_output("env") == environment)
"""
    assert python(code).split() == ["400.0", "True", "True"]


FINALISER = """import logging, os, numpy as np, cachegemm
class Summary:
    x, write = np.full((80, 80), 300, "float16"), os.write
    einsum = cachegemm._ops.einsum._originals.plain_einsum  # numpy's own needs its module
    def __del__(self):
        sums = self.x.dot(self.x), self.x @ self.x, self.einsum("ij,jk", self.x, self.x)
        self.write(1, b"%r" % [x[0, 0].item() for x in sums])
{holder}summary = Summary()
cachegemm.accelerate()
"""


@pytest.mark.parametrize("holder", ["", "logging."])
def test_a_finaliser_may_multiply_while_python_ends(holder):
    """What another module holds goes last, when the modules that came later have been emptied."""
    code = FINALISER.format(holder=holder)
    assert python(code, PYTHONWARNINGS="ignore") == "[inf, inf, inf]"


@in_child
def test_ctrl_c_in_an_einsum_leaves_numpys_error_settings_alone():
    x, before, hits = np.ones((52, 52)), np.geterr(), 0

    def interrupt(frame, event, _):  # at every line in turn, as a signal's handler might
        nonlocal countdown
        countdown -= event == "line"
        if not countdown:
            raise KeyboardInterrupt
        return interrupt

    calls = [lambda: np.einsum("ij,jk", x, x, order="K")]  # with a keyword, Python plans it
    if np.lib.NumpyVersion(np.__version__) >= "2.0.0":  # before, errstate is not in the context
        calls += [lambda: np.einsum("ij,jk,kl", x, x, x, dtype="f4", casting="same_kind")]
    with taking_all():
        for call in calls:
            call()
            for line in range(1, 150):
                countdown = line
                sys.settrace(interrupt)
                try:
                    call()
                except KeyboardInterrupt:
                    hits += 1
                sys.settrace(None)
                assert np.geterr() == before
    assert hits > 10


@in_child
def test_hooks_that_do_not_hold_are_named_once_and_the_rest_works():
    from cachegemm._integrations.accelerate._hooks import _core

    inner = _core.inner
    _core.matmul = lambda a, b: a @ b  # no ufunc
    _core.inner = lambda a, b: np.sum(a * b)  # no longer the function in the table
    del _core.vdot
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            with cachegemm.accelerate():
                assert runs_on_our_kernels(lambda: np.dot(HALVES, HALVES))
                assert not runs_on_our_kernels(lambda: (HALVES @ HALVES, inner(HALVES, HALVES)))
    (warning,) = caught
    assert "cannot reach matmul, inner, vdot in numpy" in str(warning.message)
    assert warning.filename == __file__
    with pytest.raises(RuntimeError, match=r"cannot reach matmul.*cannot give the bits"):
        cachegemm.accelerate(mode="reproducible")
    assert in_force() is None
