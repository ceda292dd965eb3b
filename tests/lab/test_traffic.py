"""The traffic model, against known counts and against a simulated cache."""

import itertools
from collections import OrderedDict

import pytest

from cachegemm import lab
from cachegemm._machine._caches import CacheLevel
from cachegemm.lab._explain import Shape, whole_waves
from cachegemm.lab._traffic import Loop, fetches, sets_touched, tile_fetches


def simulate(shape, loops, capacity, operands):
    """Walk the nest over a least-recently-used cache of single elements, and count the misses."""
    cache, misses = OrderedDict(), 0

    def walk(loops, spans):
        nonlocal misses
        if loops:
            axis, step, cold = loops[0]
            for first in range(0, len(spans[axis]), step):
                if cold:
                    cache.clear()
                walk(loops[1:], spans | {axis: spans[axis][first : first + step]})
            return
        for i, j, p in itertools.product(*spans.values()):
            for element in [("a", i, p), ("b", p, j), ("c", i, j)][: len(operands)]:
                misses += element not in cache
                cache[element] = cache.pop(element, None)
                if len(cache) > capacity:
                    cache.popitem(last=False)

    walk(loops, dict(zip("mnk", map(range, shape), strict=True)))
    return misses


def simulate_tiles(shape, tile, capacity):
    loops = [Loop(axis, step, cold=True) for axis, step in zip("mnk", tile, strict=True)]
    return simulate(shape, loops, capacity, "ab")


@pytest.mark.parametrize(
    ("tile", "capacity", "count"),
    [
        ((1, 1, 8), 64, 1024),  # no reuse
        ((8, 8, 8), 2, 1024),  # no room
        ((1, 8, 8), 16, 576),  # keeping a row
        ((4, 4, 8), 64, 256),  # quadrants that fit
        ((4, 4, 8), 16, 640),  # quadrants that do not
        ((4, 4, 2), 16, 256),  # splitting k makes them fit
        ((8, 8, 8), 128, 128),  # each input once
    ],
)
def test_an_8x8_product(tile, capacity, count):
    assert tile_fetches((8, 8, 8), tile, capacity) == count
    assert simulate_tiles((8, 8, 8), tile, capacity) == count


@pytest.mark.parametrize("shape", [(12, 12, 12), (6, 18, 12), (13, 11, 12)])
@pytest.mark.parametrize("tile", [(1, 1, 12), (3, 6, 12), (6, 6, 4), (4, 3, 6)])
def test_tiles_agree_with_the_simulation_away_from_the_edge_of_fitting(shape, tile):
    _, columns, depth = tile
    for capacity in (2, 2 * depth - 1, 2 * depth, 2 * depth + 1, (columns + 2) * depth, 10_000):
        predicted, simulated = (
            tile_fetches(shape, tile, capacity),
            simulate_tiles(shape, tile, capacity),
        )
        ragged = any(x % y for x, y in zip(shape, tile, strict=True))  # a smaller tile may fit
        assert predicted == pytest.approx(simulated, rel=0.1 if ragged else 0)


@pytest.mark.parametrize("capacity", [14, 64, 300, 1200, 10_000])
def test_the_packed_nest_agrees_with_the_simulation_at_every_level(capacity):
    """From room for the register tile, then the strip, b's block and a's block, to everything."""
    blocks = [Loop("m", 16), Loop("k", 8), Loop("n", 16)]
    loops = [*blocks, Loop("m", 2), Loop("n", 2), Loop("k", 1)]
    predicted = sum(fetches((32, 48, 24), loops, capacity).values())
    assert predicted == pytest.approx(simulate((32, 48, 24), loops, capacity, "abc"), rel=0.1)


@pytest.mark.parametrize(
    ("capacity", "counts"), [(16, [1024, 576, 640, 256]), (64, [1024, 576, 256])]
)
def test_plan_reports_these_counts(capacity, counts):
    report = lab.plan(8, 8, 8, capacity=capacity, tile=(4, 4))
    assert [x.value for x in report if x.section == "capacity"] == counts


@pytest.mark.parametrize(
    ("sets", "row_bytes", "touched"),
    [(64, 4096, 1), (64, 4160, 64), (64, 4224, 32), (64, 4100, 64), (64, 1024, 4), (96, 4288, 96)],
)
def test_sets_that_a_column_touches(sets, row_bytes, touched):
    assert sets_touched(CacheLevel(sets * 512, 64, 8, sets, 1), 1024, row_bytes) == touched


def test_whole_waves():
    """108 units with tiles of 256x128 are filled by 9x12 tiles; 1792 cubed leaves ten idle."""
    assert whole_waves(Shape(2304, 1536, 64), (256, 128), 108)[0] == (2304, 1536, 64)
    for m, n, _ in whole_waves(Shape(1792, 1792, 64), (256, 128), 108):
        assert (m % 256, n % 128, m // 256 * (n // 128) % 108) == (0, 0, 0)
        assert 1792 / 2 < m < 1792 * 2
