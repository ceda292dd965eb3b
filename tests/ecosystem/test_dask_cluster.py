"""gemm on a dask.distributed cluster of processes on loopback."""

import contextlib
import os

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from support.children import in_child
from support.data import assert_equal, assert_same_bits, exact, mixed, operands

import cachegemm
from cachegemm import gemm
from cachegemm._backends import cpu

MEMORY_LIMIT = 400 << 20


@contextlib.contextmanager
def cluster():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=MEMORY_LIMIT,
        ) as workers,
        Client(workers) as client,
    ):
        yield client


@pytest.mark.slow
@in_child
def test_blocks_run_on_the_workers_with_one_thread_each():
    a, b = mixed((300, 1500), "float32", 1), mixed((1500, 200), "float32", 2)
    lazy = gemm(da.from_array(a, (50, 400)), da.from_array(b, 130), mode="reproducible")
    with cluster() as client:
        result = lazy.compute()
        assert cpu.products() == 0
        assert sum(client.run(cpu.products).values()) >= 6 * 2 * 4
        assert set(client.run(cachegemm.get_num_threads).values()) == {1}
        assert_same_bits(result, gemm(a, b, mode="reproducible"))
        a, b = operands(40, 50, 60, "bfloat16")
        assert_equal(gemm(da.from_array(a, 25), b).compute(), exact(a, b))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["opencl"], indirect=True)
@in_child
def test_workers_may_use_opencl(where):
    a, b = operands(60, 50, 40)
    with cluster() as client:
        assert_equal(gemm(da.from_array(a, 30), b, **where).compute(), exact(a, b))
        assert set(client.run(cpu.products).values()) == {0}


@pytest.mark.slow
@in_child
def test_a_worker_is_lost_midway(tmp_path):
    def die_once(block):
        if cpu.products() >= 10:
            with contextlib.suppress(FileExistsError):
                (tmp_path / "died").touch(exist_ok=False)
                os._exit(1)
        return block

    a, b = mixed((200, 5000), "float32", 1), mixed((5000, 100), "float32", 2)
    x = da.from_array(a, (50, 256)).map_blocks(die_once, meta=a[:0, :0])
    with cluster():
        result = gemm(x, da.from_array(b, (256, 50)), mode="reproducible").compute()
    assert (tmp_path / "died").exists()
    assert_same_bits(result, gemm(a, b, mode="reproducible"))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["standard", "reproducible"])
@in_child
def test_operands_several_times_the_workers_memory(mode):
    def block(block_id):
        return np.full((65536, 32), block_id[0] % 3, "float64")

    blocks = 210
    x = da.map_blocks(block, chunks=((65536,) * blocks, (32,)), meta=np.empty((0, 0)))
    assert x.nbytes > 4 * 2 * MEMORY_LIMIT
    with cluster() as client:
        workers = client.run(os.getpid)
        result = gemm(x, x, trans_a=True, mode=mode).compute()
        assert client.run(os.getpid) == workers, "a worker ran out of memory"
    assert_equal(result, np.full((32, 32), 65536 * blocks // 3 * (1 + 4)))
