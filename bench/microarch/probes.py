"""For each field of a row: the products that it bears on, and the values to try."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, replace

from .families import FLOATS, Contractions, Family, Products, Searches

KIB = 1024
FACTORS = (1 / 4, 1 / 2, 3 / 4, 3 / 2, 2, 4)


@dataclass(frozen=True)
class Probe:
    families: tuple[Family, ...]
    values: tuple[float, ...] = ()  # by default, the present value times each of FACTORS
    least: float = 0
    most: float = math.inf  # what keeps the promised bits and memory, or makes sense
    reported: bool = True  # whether the core's report of a plan shows the field's effect
    needs: str = ""  # what some machines lack, without which the field has no effect

    def candidates(self, present: float) -> list[float]:
        kind, scaled = type(present), (present * x for x in FACTORS)
        near = [max(round(x), 1) if kind is int else float(f"{x:.2g}") for x in scaled]
        allowed = {kind(min(max(x, self.least), self.most)) for x in self.values or near}
        return sorted(allowed - {present})


def on(*families: Family, **settings) -> Probe:
    return Probe(families, **settings)


def unreported(*families: Family, **settings) -> Probe:
    return Probe(families, reported=False, **settings)


def threaded(family: Family) -> Family:
    return replace(family, threaded=True)


CONVERTED = (
    "float16 float16 float32",
    "int8 float32 float32",
    "float32 float64 float64",
    "int8 int8 int32",
)
INTEGERS = ("int8 int8 int32", "int16 int16 int32", "int32 int32 int32", "int64 int64 int64")
BITS = ("bool bool bool",)
ANY_LAYOUT = ("NTS", "NTS", "NNT")
BY_COLUMNS = ("T", "N", "N")

TINY = Products((1, 24), (1, 24), (1, 200), layouts=ANY_LAYOUT)
SMALL = Products((4, 256), (4, 256), (4, 256), layouts=("NNT", "NNT", "NNT"))
SLIGHT = Products((1, 2000), (1, 2000), (1, 256), most_work=1e5)
STACKS = Products((1, 32), (1, 32), (1, 200), members=(8, 20_000), most_work=2e7)
LARGE_MEMBERS = Products((48, 256), (48, 256), (16, 256), members=(4, 64))
INTERLEAVED = Products((2, 12), (2, 12), (2, 12), members=(2, 50_000), layouts=("FN", "FN", "FN"))
FEW_ROWS = Products((1, 80), (32, 8000), (8, 4000), layouts=("N", "N", "N"), most_work=1e8)
ONE_ROW = replace(FEW_ROWS, m=(1, 1))
FEW_COLUMNS = Products((16, 20_000), (1, 48), (4, 4000), layouts=("NNT", "NT", "N"), most_work=1e8)
POINTS = Products((16, 2000), (1, 4), (2, 4), layouts=("N", "NT", "N"))
TALL = Products((1, 8), (1, 8), (16, 100_000), layouts=BY_COLUMNS)
LONG = Products((1, 300), (1, 300), (2000, 200_000))
SHORT = Products((64, 4000), (64, 4000), (2, 400))
MEDIUM = Products((32, 2000), (32, 2000), (32, 2000), layouts=ANY_LAYOUT)
LARGE = Products((256, 4000), (256, 4000), (256, 4000), most_work=2e9)
TRANSPOSED = Products((4, 2000), (8, 2000), (8, 4000), layouts=BY_COLUMNS, most_work=1e8)
GRAM = Products((12, 600), k=(100, 20_000), b="gram", layouts=("NT", "N", "N"))
PACKED = Products((1, 300), b="packed", types=(FLOATS[0], "float32 float16 float32"))
QUANTISED = Products((1, 300), b="packed", types=("float32 q4 float32", "float32 q8 float32"))
ROUNDED = replace(QUANTISED, modes=("fast",))
PACKED_INTEGERS = Products((1, 300), b="packed", types=(*INTEGERS[:2], "int8 int64 int64"))
PACKED_BFLOAT = Products((1, 16), b="packed", types=("bfloat16 bfloat16 float32",))
NARROW_INTEGERS = Products((2, 64), (2, 64), (200, 20_000), INTEGERS[:2], layouts=("NT", "NT", "N"))
SCANNED = Products((8, 300), (8, 300), (8, 2000), INTEGERS)
WIDE_SUMS = Products((16, 200), (16, 200), (500, 300_000), ("int8 int8 int64", "uint8 int16 int64"))
STRASSEN = Products(*[(1000, 4000)] * 3, modes=("fast",), threaded=True, most_work=3e10)
SHARED = Products((8, 1000), (8, 1000), (4, 1000), threaded=True, most_work=1e7)

MANY_QUERIES = Searches((64, 4000), (2000, 200_000))
FEW_QUERIES = Searches((1, 16), (20_000, 500_000))
BRIEF_SEARCHES = Searches((1, 64), (500, 20_000), (2, 128), threaded=True)
MANY_NEIGHBOURS = Searches((8, 256), (20_000, 500_000), (4, 128), k=(16, 2000))
FEW_POINTS = Searches((1000, 50_000), (16, 4000), (2, 64), k=(1, 1))
FAR_POINTS = Searches((16, 256), (2000, 50_000), centres=(30, 100, 300, 1000))


def winograd(*types: str) -> Probe:
    family = Products(*[(64, 1500)] * 3, tuple(f"{x} {x} {x}" for x in types), modes=("fast",))
    return on(family, values=(96, 144, 192, 256, 384, 512, 768, sys.maxsize), needs="x86")


def converted(family: Products) -> Products:
    return replace(family, types=CONVERTED)


# A change that wins on its probe's families is tried on these too, since most fields reach further.
EVERYDAY = (
    *(TINY, SMALL, STACKS, FEW_ROWS, FEW_COLUMNS, LONG, SHORT, MEDIUM, GRAM, PACKED, SHARED),
    *(converted(MEDIUM), replace(MEDIUM, types=INTEGERS), threaded(MEDIUM), threaded(FEW_ROWS)),
    replace(SMALL, types=INTEGERS),
)

# Costs are found by the choices that they tip, so they are only as exact as those need.
PROBES = {
    # The small path sums all of k in one run, and mode "reproducible" prescribes runs of 256.
    "paths.small_side": on(SMALL, LARGE_MEMBERS, most=256),
    "paths.small_converted_work": on(converted(SMALL), converted(STACKS), most=64**3),
    "paths.slight_work": on(SLIGHT, most=64 * KIB),
    "paths.slight_converted_work": on(converted(SLIGHT), most=64 * KIB),
    "paths.large_member_work": on(LARGE_MEMBERS, values=(2.5e5, 5e5, 1e6, 2e6, math.inf)),
    "paths.gram_side": on(GRAM),
    "paths.most_dot_cols": on(FEW_COLUMNS, LONG, least=4, most=32),
    "paths.pack_rows": on(FEW_ROWS, least=2),
    "paths.prepacked_rows": on(PACKED, ROUNDED, most=256),
    "paths.expanding_rows": on(QUANTISED, values=(2, 4, 6, 12, 24, 48)),
    "paths.widening_rows": on(
        replace(ROUNDED, m=(8, 2000), most_work=1e9), needs="a CPU without VNNI"
    ),
    "paths.bfloat_rows": on(PACKED_BFLOAT, values=(1, 2, 3, 6, 12, sys.maxsize), needs="BF16"),
    "paths.winograd_side": winograd("float32"),
    "paths.double_winograd_side": winograd("float64"),
    "paths.complex_winograd_side": winograd("complex64", "complex128"),
    "paths.scan_side": on(SCANNED, replace(SCANNED, wide=True)),
    "paths.group_side": on(NARROW_INTEGERS),
    "paths.bit_group_side": on(replace(NARROW_INTEGERS, types=BITS)),
    "paths.shortest_narrow_slice": on(WIDE_SUMS, values=(256, 512, 2048, 8192, 32_768, 1 << 20)),
    "paths.tall_terms": on(TALL, needs="x86"),
    "paths.reshaped_panels": on(
        Products((24, 2000), (16, 700), (32, 1000)), values=(0, 1, 2, 4, 8), needs="a second tile"
    ),
    "paths.across_members": on(INTERLEAVED, least=2),
    "paths.across_parts": on(INTERLEAVED),
    "packing.followed_rows": on(replace(FEW_ROWS, k=(4, 400))),
    "packing.followed_a_rows": on(replace(FEW_ROWS, k=(16, 400))),
    "packing.few_strips": on(FEW_ROWS),
    "packing.near_share": on(FEW_ROWS),
    "packing.row_near_share": on(ONE_ROW),
    "packing.short_strip": on(TRANSPOSED, SMALL),
    "packing.few_panels": on(FEW_COLUMNS, MEDIUM),
    "packing.row_bytes": on(MEDIUM),
    "packing.stride_bytes": on(TRANSPOSED),
    "packing.dense_bytes": on(TRANSPOSED, LONG),
    "packing.dense_rows": on(LONG),
    "packing.brief_work": on(replace(SHORT, m=(16, 500), most_work=4e6), values=(0, 1e5, 5e5, 2e6)),
    "packing.l1_period": on(TRANSPOSED, SMALL, values=(128, 256, 512, 1024, 2048)),
    "packing.l2_period": on(FEW_ROWS, values=(128, 256, 512, 1024, 2048, 4096)),
    "costs.call": on(converted(TINY), STACKS),
    "costs.epilogue": on(TINY, converted(TINY)),
    "costs.second_route": on(converted(TINY)),
    "costs.copy": on(FEW_COLUMNS, MEDIUM),
    "costs.from_memory": on(threaded(FEW_ROWS), threaded(STACKS), LONG),
    "costs.short_runs": on(TRANSPOSED, FEW_COLUMNS, MEDIUM),
    "costs.sharing": on(SHARED),
    "costs.convert": on(converted(SMALL), converted(FEW_COLUMNS), SMALL),
    "costs.transpose": on(SMALL, FEW_COLUMNS, MEDIUM),
    "costs.gather": on(TINY, MEDIUM),
    "costs.expand": on(threaded(replace(QUANTISED, m=(1, 8)))),
    "costs.repack": on(PACKED, PACKED_INTEGERS),
    "costs.widen": on(PACKED, PACKED_INTEGERS, values=(0.0, 0.5, 1.0, 2.0, 4.0)),
    "costs.latency": on(TINY, LONG),
    "costs.lone_gain": on(TINY),
    "costs.vector_step": on(FEW_COLUMNS, SMALL),
    "costs.lone_vector_step": on(FEW_COLUMNS, STACKS, values=(0.5, 0.6, 0.7, 0.85, 1.0, 1.25)),
    "costs.dot_step": on(FEW_COLUMNS, STACKS),
    "costs.grouped_dot_step": on(FEW_COLUMNS),
    "costs.crossing_dot_step": on(FEW_COLUMNS),
    "costs.crossing_rows": on(FEW_COLUMNS, needs="a crossing_dot_step unlike grouped_dot_step"),
    "costs.tall_step": on(TALL, needs="x86"),
    "costs.tall_row": on(TALL, needs="x86"),
    "costs.tall_end": on(TALL, needs="x86"),
    "costs.dot_end": on(FEW_COLUMNS, TINY),
    "costs.dot_end_byte8": on(FEW_COLUMNS, TINY),
    "costs.dot_end_byte": on(FEW_COLUMNS, TINY),
    "costs.stack_dot_end": on(STACKS),
    "costs.point_step": on(POINTS),
    "costs.many_points": on(POINTS),
    "costs.gram_share": on(threaded(GRAM), most=1),
    "costs.far_stride": on(TRANSPOSED, FEW_COLUMNS),
    "blocks.shortest_run": on(LARGE, values=(128, 192, 256, 320, 384, 512)),
    "blocks.longest_run": on(LARGE, values=(256, 320, 384, 512, 768)),
    "blocks.unreused_run": on(FEW_COLUMNS, LONG),
    "blocks.streamed_run": on(FEW_ROWS, QUANTISED, most=4096),
    "blocks.longest_boxed_run": unreported(Contractions((200, 1500)), most=2048),
    "blocks.strided_run_parts": on(TRANSPOSED, most=8),
    "blocks.run_stretch": on(MEDIUM, values=(1.0, 1.1, 1.25, 1.5, 2.0)),
    "blocks.chunk_bytes": on(MEDIUM, converted(STACKS), most=256 * KIB),
    "blocks.streamed_bytes": on(FEW_COLUMNS, most=1024 * KIB),
    "blocks.scratch_bytes": on(converted(MEDIUM), FEW_ROWS, SHORT, most=512 * KIB),
    "blocks.across_bytes": on(INTERLEAVED, most=1024 * KIB),
    "blocks.slabs_bytes": on(converted(FEW_ROWS), most=64 * KIB),
    "blocks.thin_panels": on(PACKED),
    "blocks.transposed_rows": on(TRANSPOSED, most=192),
    "blocks.transposed_strips": on(TRANSPOSED, most=16),
    "blocks.rows_in_reach": on(LARGE),
    "blocks.most_cols": on(replace(SHORT, n=(1000, 30_000), k=(2, 64)), most=16_384),
    "blocks.few_uses": on(replace(FEW_ROWS, m=(17, 200))),
    "blocks.short_sums": on(threaded(SHORT)),
    "blocks.near_l2s": unreported(Products((64, 700), (64, 700), (4, 128)), values=(0, 1, 2, 4)),
    "blocks.unfetched_rows": unreported(replace(PACKED, m=(1, 16)), values=(0, 1, 3, 6, 12)),
    "blocks.far_l2s": on(FEW_COLUMNS, FEW_ROWS),
    "threads.thread_work": on(SHARED, threaded(STACKS)),
    "threads.work_per_cycle": on(SHARED, threaded(FEW_ROWS)),
    "threads.float_pace": on(threaded(SMALL), values=(1, 2, 3, 4)),
    "threads.task_cycles": on(threaded(STACKS), threaded(LONG)),
    "threads.brief_cycles": unreported(SHARED),
    "threads.tasks": on(threaded(MEDIUM), threaded(STACKS)),
    "threads.thin_tasks": on(threaded(PACKED)),
    "threads.quantised_tasks": on(threaded(ROUNDED)),
    "threads.inner_surplus": on(threaded(Products(*[(100, 600)] * 3, members=(2, 9)))),
    "threads.moved_l2s": on(threaded(replace(SHORT, k=(1, 16)))),
    "threads.least_share": on(threaded(replace(SHORT, k=(1, 8))), most=1),
    "threads.rows_for_own_b": on(threaded(Products((8, 100), (16, 200), (200, 4000)))),
    "threads.rows_to_help": unreported(threaded(Products((24, 400), (200, 4000), (200, 2000)))),
    "threads.stream_bytes": on(
        threaded(converted(replace(FEW_ROWS, n=(1000, 30_000)))), most=64 * KIB
    ),
    "threads.part_bytes": on(threaded(LONG)),
    "threads.block_bytes": on(threaded(MEDIUM)),
    "threads.wanted_parts": on(threaded(LONG)),
    "threads.shortest_slice": on(threaded(LONG), least=256),
    "threads.shortest_thin_slice": on(threaded(FEW_ROWS), least=256),
    "search.most_queries": unreported(MANY_QUERIES),
    "search.own_queries": unreported(threaded(replace(MANY_QUERIES, queries=(32, 512)))),
    "search.point_blocks": unreported(threaded(MANY_QUERIES)),
    "search.fewest_points": unreported(threaded(replace(MANY_QUERIES, points=(2000, 50_000)))),
    "search.most_points": unreported(Searches((1, 64), (200_000, 1_000_000), (4, 64))),
    "search.first_points": unreported(FAR_POINTS, MANY_QUERIES),
    "search.direct_share": unreported(FAR_POINTS),
    "search.staged_bytes": unreported(FEW_QUERIES, most=1024 * KIB),
    "search.reading_queries": unreported(BRIEF_SEARCHES),
    "search.filter_terms": unreported(replace(BRIEF_SEARCHES, width=(2, 16))),
    "search.thread_shares": unreported(BRIEF_SEARCHES),
    "search.sampled_k": unreported(replace(MANY_NEIGHBOURS, k=(16, 256))),
    "search.sample_step": unreported(MANY_NEIGHBOURS, values=(7, 11, 17, 29, 43)),
    "search.sampled_terms": unreported(MANY_NEIGHBOURS),
    "search.sample_margin": unreported(MANY_NEIGHBOURS, values=(2.0, 3.0, 4.0, 6.0)),
    "search.byte_width": unreported(replace(MANY_QUERIES, width=(4, 64))),
    "search.byte_points": unreported(replace(MANY_QUERIES, points=(200, 20_000), k=(1, 100))),
    "search.column_reads": unreported(replace(MANY_QUERIES, k=(1, 100), stores=("packed",))),
    "search.rounding_queries": unreported(replace(FEW_QUERIES, queries=(6, 100))),
    "search.stored_queries": unreported(replace(FEW_QUERIES, queries=(12, 200), stores=("int8",))),
    "search.byte_queries": unreported(MANY_QUERIES),
    "search.own_terms": unreported(threaded(MANY_QUERIES)),
    "search.lone_queries": unreported(replace(FEW_QUERIES, stores=("packed",))),
    "search.lone_width": unreported(replace(FEW_QUERIES, queries=(1, 1), metric="cityblock")),
    "search.gather_queries": unreported(replace(FEW_QUERIES, kept=(0.3, 0.5, 0.7, 0.9))),
    "search.closest_queries": unreported(replace(FEW_POINTS, queries=(32, 512))),
    "search.closest_values": unreported(FEW_POINTS, most=256 * KIB),
    "strassen.side": on(STRASSEN, values=(512, 768, 1024, 1300, 1700, 2400)),
    "strassen.cold_share": on(STRASSEN),
    "strassen.worthwhile": on(STRASSEN, values=(0.9, 0.94, 0.97, 1.0)),
}
