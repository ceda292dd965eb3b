"""NVRTC compiles every kernel, and the disk cache never gives a wrong one. This needs no GPU."""

import re
import subprocess
import sys

import numpy as np
import pytest
from opencl.helpers import H100, HOPPER, card
from support import children, data

from cachegemm import BackendUnavailableError
from cachegemm._backends.gpu.codegen import _job, _moduli, _programs
from cachegemm._backends.gpu.plan import _filter, _routes, _tiles
from cachegemm._backends.gpu.plan._coding import Coding
from cachegemm._backends.gpu.schemes import _strassen
from cachegemm._base import _dtypes

CAPABILITY = H100.capability
ELF = b"\x7fELF"
F32, F64, C64, C128, I64 = map(np.dtype, "fdFDl")
F16, BF16 = np.dtype("e"), np.dtype(data.bfloat16)
CODINGS = Coding(4, 8, 32, F16, False), Coding(8, 0, 16, F32, True)


@pytest.fixture
def compiler(require, monkeypatch, tmp_path):
    if sys.platform != "linux":
        pytest.skip("NVRTC is for Linux")
    try:
        from cachegemm._backends.gpu.runtime.cuda import _compiler
    except ImportError:
        require(False, "cuda-bindings")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return _compiler


@pytest.fixture
def listings(compiler, monkeypatch):
    """The PTX of each program that gets compiled."""
    seen, fetch, nvrtc = [], compiler._fetch, compiler.nvrtc

    def spy(program, *getters):
        seen.append(fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).decode())
        return fetch(program, *getters)

    monkeypatch.setattr(compiler, "_fetch", spy)
    return seen


def assert_awaits_earlier_kernels(listing):
    """A kernel may start early. A load marked as never changing could be moved before its wait."""
    _, first, *others = listing.split(".entry ")
    for kernel in (first, *others):
        before, wait, _ = kernel.partition("griddepcontrol.wait")
        assert wait
        assert not re.search(r"\b(ld|st)\.(?!param|shared|local|const)|\bcp\.async", before)
        assert ".global.nc" not in kernel


def product(traits, types, tile, mode, turn):
    """Return a kernel's source. Kernels take turns at the operands' orders and the epilogues."""
    size = tile.operand_type(types.a, types).itemsize
    fixed = True if tile.on_tensor_cores and size in (1, 4) else None
    readings = tuple(
        _routes.Reading(
            tile.operand_type(own, types),
            bool(turn >> bit & 1) if fixed is None else fixed,
            tile.on_tensor_cores or turn % 3 > 0,
            max(16 >> turn % 3, size),
        )
        for bit, own in enumerate(types[:2])
    )
    result, whole = _dtypes.type_code(types.result), tile.rows <= 32
    extra = result if whole else _job.NO_TYPE
    form = _job.Form(result, extra, extra, whole, turn % 7 * whole, False, False)
    arguments = (types.sum, types.scale, mode == "reproducible", readings, form)
    return _programs.product_source(traits, tile, *arguments)


def kernels():
    """Every tile of the table, and then the smallest ones for the other types and modes."""
    seen = set()
    for dtype, mode in [*((x, "fast") for x in "fdFDeb?"), (data.bfloat16, "standard")]:
        types = _dtypes.resolve(np.dtype(dtype), np.dtype(dtype), None)
        for tile in _tiles.candidates(HOPPER, types, mode):
            if tile not in seen or (dtype in (data.bfloat16, "?") and tile.size == (64, 64)):
                seen.add(tile)
                yield H100, types, tile, mode
    ampere, doubles = card(capability=(8, 0)), _dtypes.resolve(F64, F64, None)
    yield ampere, doubles, _tiles.candidates(ampere, doubles, "standard")[0], "standard"
    for types in (doubles, _dtypes.resolve(C128, C128, None)):
        yield H100, types, _tiles.candidates(H100, types, "reproducible")[0], "reproducible"
    for a, result, mode in [
        *(("?", "?", "standard"), ("h", "h", "standard"), ("q", "q", "standard")),
        *(("b", "d", "standard"), ("Q", "D", "standard"), ("D", "F", "standard")),
        *(("d", "e", "reproducible"), ("f", "f", "reproducible"), ("F", "F", "reproducible")),
    ]:
        types = _dtypes.resolve(np.dtype(a), np.dtype(a), np.dtype(result))
        tiles = _tiles.candidates(H100, types, mode)
        yield card(capability=(7, 5)), types, tiles[-2 if mode == "reproducible" else -1], mode


def name(case):
    traits, types, tile, mode = case
    return f"{tile.name}-{types.a}-{types.result}-{mode}-{traits.capability[0]}"


@pytest.mark.slow
@pytest.mark.parametrize(("turn", "case"), [*enumerate(kernels())], ids=map(name, kernels()))
def test_every_product_kernel_compiles(compiler, listings, turn, case):
    traits, types, tile, mode = case
    code = compiler.machine_code(traits.capability, product(traits, types, tile, mode, turn))
    assert code.startswith(ELF)
    assert b".text.product" in code
    assert b".text.gather" in code
    if traits.capability >= (9, 0):
        assert_awaits_earlier_kernels(*listings)


def integer_kernels():
    """Each tile that reads integers itself, taking turns at the codings and at plain bytes."""
    types = _dtypes.resolve(F16, np.dtype("b"), None)
    tiles = _tiles.candidates(HOPPER, types, "standard")
    own = [x for x in tiles if x.widens or x.family == "decode" or x.name == "thin_4x32x256"]
    return [pytest.param(*x, id=x[1].name) for x in enumerate(own)]


@pytest.mark.slow
@pytest.mark.parametrize(("turn", "tile"), integer_kernels())
def test_every_kernel_for_integer_weights_compiles(compiler, listings, turn, tile):
    half, coding = (F16, BF16)[turn % 2], [*CODINGS, None][turn % 3]
    b = _routes.Reading(F32 if coding else np.dtype("b"), True, True, coding=coding)
    form = _job.Form(_dtypes.type_code(half), _job.NO_TYPE, _job.NO_TYPE, False, 0, False, False)
    readings = _routes.Reading(half, True, True), b
    source = _programs.product_source(H100, tile, F32, F32, False, readings, form)
    assert b".text.product" in compiler.machine_code(CAPABILITY, source)
    assert_awaits_earlier_kernels(*listings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size", "metric"), [("bulk_64x128x64", 32, "cosine"), ("mma_64x64x64", 8, None)]
)
def test_the_epilogue_of_a_search_compiles(compiler, listings, name, size, metric):
    tiles = _tiles.candidates(HOPPER, _filter.product_types(F16), "standard")
    code, activation = _dtypes.type_code(F32), _job.ACTIVATIONS[_job.maxima_of(size, metric)]
    form = _job.Form(code, code, code, False, activation, False, False)
    tile, readings = (
        next(x for x in tiles if x.name == name),
        (_routes.Reading(F16, True, True),) * 2,
    )
    compiler.machine_code(
        CAPABILITY, _programs.product_source(H100, tile, F32, F32, False, readings, form)
    )
    assert "max.NaN.f32" in listings[0]


def pack(source, target, transposes, *defines):
    return _programs.pack_source(H100, _programs.Packing(source, target, transposes, defines), 1024)


def scheme(file, total, scale, *defines):
    form = _job.Form(_dtypes.type_code(C64), _job.NO_TYPE, _job.NO_TYPE, False, 0, False, False)
    types = _dtypes.Types(*[total] * 5)._replace(scale=scale)
    return _programs.pass_source(H100, file, types, form, defines)


def search(metric, dtype, copies, set_size, candidates):
    types = dtype, dtype, np.result_type(dtype, F32), F16
    chosen = _filter.Filter(metric, *types, copies, dtype != F64, set_size, 256, candidates)
    return _programs.search_source(H100, chosen)


MODULI = _moduli.DEFINES
TINY = {"ROWS": 3, "COLUMNS": 5, "TERMS": 6, "ITEM_ROWS": 2, "ITEM_COLUMNS": 2, "ITEMS": 256}
TINY |= {"MEMBERS": 32, "PITCH": 49, "A_TYPE": "COMPLEX64", "B_TYPE": "FLOAT16"}
TINY |= {"A_BY_ROWS": 1, "B_BY_ROWS": 0, "A_IS_DENSE": 1, "B_IS_DENSE": 0}
TINY |= {"OUT_IS_DENSE": 1, "A_UNIT": 1, "B_UNIT": 1, "OUT_UNIT": 1, "IS_TALL": 0}
PASSES = {
    "raw": (b"pack", pack(C64, C64, True)),
    "widening": (b"pack", pack(np.dtype("e"), C64, False)),
    "tf32": (b"pack", pack(F32, F32, True, ("TF32", 1))),
    "digits": (b"pack", pack(np.dtype("h"), I64, True, ("DIGITS", 3), ("IS_B", 1))),
    "diagonals": (b"assemble", scheme("digits", I64, C64, ("DIAGONALS", 5))),
    "slices": (b"assemble", scheme("digits", I64, C64)),
    "residues": (b"pack", pack(C128, C128, True, *MODULI, ("IS_B", 1), ("CONJUGATES", 1))),
    "remainders": (b"measure", scheme("residues", C128, C128, *MODULI, ("SOURCE_TYPE", "FLOAT32"))),
    "strassen": (b"assemble", scheme("strassen", C64, C64, *_strassen.defines(C64, C64))),
    "factors": (b"pack", pack(C64, C64, True, ("TF32", 1), ("CONJUGATES", 1))),
    "complex": (b"assemble", scheme("complex", C64, C64)),
    "reordering": (b"permute", _programs.permute_source(H100, 16, False, 32, 4)),
    "transposing": (b"permute", _programs.permute_source(H100, 2, True, 64, 4)),
    "tiny": (b"product", scheme("tiny", C64, C64, *TINY.items())),
    "slices of rows": (b"product", scheme("tiny", C64, C64, *(TINY | {"IS_TALL": 1}).items())),
    "bytes to halves": (b"pack", pack(np.dtype("b"), BF16, True)),
    "expand": (b"expand", _programs.expand_source(H100, CODINGS[0], BF16, False)),
    "gather columns": (b"expand", _programs.expand_source(H100, CODINGS[1], C64, True)),
    "quantise": (b"quantise", _programs.quantise_source(H100, BF16, CODINGS[0])),
    "search": (b"rerank", search("euclidean", F32, True, 32, 1024)),
    "search in float64": (b"rerank", search("cosine", F64, True, 1, 0)),
    "search in place": (b"rerank", search("dot", F16, False, 8, 1024)),
    "verdict": (b"reset", _programs.verdict_source(H100)),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", PASSES)
def test_every_other_kernel_compiles(compiler, listings, case):
    kernel, source = PASSES[case]
    assert b".text." + kernel in compiler.machine_code(CAPABILITY, source)
    assert_awaits_earlier_kernels(*listings)


def test_a_fault_in_a_kernel_comes_with_the_compilers_words(compiler):
    with pytest.raises(BackendUnavailableError, match=r"NVRTC .*\"nonsense\" is undefined"):
        compiler.machine_code(CAPABILITY, _programs.Source("kernel void f() { nonsense; }"))


@pytest.fixture
def compilations(compiler, monkeypatch):
    seen = []
    monkeypatch.setattr(compiler, "_compile", lambda *x: seen.append(x) or repr(x).encode())
    return seen


def test_the_cache_tells_sources_cards_and_compilers_apart(compiler, compilations, monkeypatch):
    source = _programs.Source("a")
    variants = [
        (CAPABILITY, source),
        ((8, 0), source),
        (CAPABILITY, source._replace(text="b")),
        (CAPABILITY, source._replace(registers=64)),
    ]
    first = [compiler.machine_code(*x) for x in variants]
    assert [compiler.machine_code(*x) for x in variants] == first
    assert len(set(first)) == len(compilations) == 4
    monkeypatch.setattr(compiler, "version", lambda: (99, 0))
    compiler.machine_code(*variants[0])
    assert len(compilations) == 5


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "another's"])
def test_a_damaged_file_is_compiled_again_and_mended(compiler, compilations, tmp_path, damage):
    code = compiler.machine_code(CAPABILITY, _programs.Source("a"))
    (file,) = tmp_path.glob("cachegemm/cuda/*")
    compiler.machine_code(CAPABILITY, _programs.Source("b"))
    (other,) = set(file.parent.iterdir()) - {file}
    whole = file.read_bytes()
    wrong = {"empty": b"", "cut": whole[:-1], "flipped": whole[:-1] + b"?"}
    file.write_bytes(wrong.get(damage, other.read_bytes()))
    assert compiler.machine_code(CAPABILITY, _programs.Source("a")) == code
    assert (len(compilations), file.read_bytes()) == (3, whole)


def test_a_cache_that_cannot_be_written_only_costs_time(compiler, compilations, tmp_path):
    (tmp_path / "cachegemm").touch()
    codes = {compiler.machine_code(CAPABILITY, _programs.Source("a")) for _ in range(2)}
    assert (len(codes), len(compilations)) == (1, 2)


@pytest.mark.slow
def test_processes_share_the_cache(compiler, tmp_path):
    code = """
from cachegemm._backends.gpu.codegen import _programs
from cachegemm._backends.gpu.runtime.cuda import _compiler
_compiler._compile = lambda text, options: text[-3:] * 100_000
for text in map(str, range(100, 140)):
    assert _compiler.machine_code((9, 0), _programs.Source(text)) == text.encode() * 100_000
"""
    command, environment = [sys.executable, "-c", code], children.environment()
    running = [subprocess.Popen(command, env=environment) for _ in range(4)]
    assert [x.wait(children.TIME_LIMIT) for x in running] == [0] * 4
    assert len(list(tmp_path.glob("cachegemm/cuda/*"))) == 40
