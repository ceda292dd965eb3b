"""The cost model's numbers, which `python -m bench.gpu.fit` fits to one card's timings.

A file in fits/ serves the devices that have its stem in their name. The others get the H100's, and
the model scales its rates by their own peak and bandwidth.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources

_DEFAULT = "h100"


@dataclass(frozen=True, eq=False, slots=True)
class Fit:
    # By table and tile: the speed of the arithmetic, as a multiple of the float32 peak.
    speeds: Mapping[str, Mapping[str, float]]

    launch_seconds: float  # that one more kernel adds
    early_launch_seconds: float  # the same, where it can start while the one before it ends
    start_seconds: float  # of a product kernel
    tma_start_seconds: float
    slot_seconds: float  # for `gather` to add one more slot to a tile
    cluster_seconds: float  # for a cluster to add up its pieces instead

    # The host takes this long over a call and over each further launch, however fast the device is.
    call_seconds: float
    host_launch_seconds: float

    # A work-group pauses to fill its pipeline and to pass on its sums: more sums, a longer pause.
    pause_seconds: float
    pause_per_byte: float
    tma_pause: float  # as a share of that
    portable_pause: float  # the same; `thin` takes all of it, to add its layers
    ragged_pause_per_byte: float  # of one work-item's sums, where `tiled` stores them one by one
    start_fmas: float  # a work-item of `tiled` or `direct` takes as long to find its place

    # A unit runs at half its speed when it holds this few work-items on tensor cores. Elsewhere
    # it is the bytes of their sums, within limits: their chains of FMAs hide each other's latency.
    hiding_items: float
    hiding_bytes: float
    least_item_bytes: float
    most_item_bytes: float

    # Factors on the time of a step, for each operand that is read so.
    by_elements: float
    expanding: float  # quantised weights, in `thin`
    transposing: float
    direct_uncached: float  # where the rows of `direct` are too long for L1
    direct_cached_k: float  # the longest that are not
    weak_float64: float  # on cards that run float64 at 1/64 of float32, and not at 1/2

    # Bytes that a unit fetches from the cache, and stores to it, for each operation of its peak.
    fetch_rate: float
    store_rate: float

    # Factors on the time of fetches.
    tma_fetch: float
    fetch_inside_chunk: float  # by tensor cores' copies, from rows that start there
    fetch_inside_sector: float
    fetch_inside_line: float
    few_layers: float  # by elements, where a warp of `thin` reads several columns
    line_operations: float  # a load takes the time of so many, for each line of L1 it touches

    # Factors on the time of stores.
    ragged_stores: float  # for rows of a result that start inside a chunk
    ragged_half_stores: float  # the same for a half type
    tma_stores: float  # for rows that start inside a sector
    narrow_stores: float  # where a portable kernel's results are narrower than its sums
    direct_stores: float  # for each chunk in a row of its tile
    memory_share: float  # of what such stores lose, memory loses this much too

    # The cache holds all of a product up to the first size, and next to none from the second on.
    cached_bytes: float
    uncached_bytes: float
    cache_rate: float  # its bytes for each operation of the device's peak
    cache_latency: float  # in seconds, as is the next
    memory_latency: float

    # Times against those of a plain pass over memory.
    streamed: float
    scattered: float
    packed: float
    gathered: float
    run_bytes: float  # that memory loses for each run of consecutive ones
    square_bytes: float  # packing costs this much a square, even a nearly empty one


def for_device(name: str) -> Fit:
    folder = resources.files(__package__).joinpath("fits")
    stems = (file.name.removesuffix(".json") for file in folder.iterdir())
    stem = max((x for x in stems if x in name.casefold()), key=len, default=_DEFAULT)
    return Fit(**json.loads(folder.joinpath(f"{stem}.json").read_bytes()))
