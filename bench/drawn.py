"""Draws random calls of numpy, scipy and torch, of every type, shape and layout.

Most are small, since that is where a wrong choice of `accelerate` would lie.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

import cachegemm
from cachegemm.lab._timing import burst

ELEMENTS = 1_500_000  # in an operand or a result, at most
LARGE_BYTES = 80 << 20  # the same for the large products
FLOATS = ("float32", "float64", "float64") * 2 + ("complex64", "complex128")
OTHERS = ("bool", "int8", "int16", "int32", "int64", "int64", "float16", "float16")
MIXED = (
    ("float32", "float64"),
    ("int64", "float64"),
    ("uint8", "float32"),
    ("bool", "float64"),
    ("float64", "complex128"),
    ("int32", "int64"),
)
# What programs often write. As many calls again get random subscripts.
SUBSCRIPTS = """
    ij,jk->ik ij,kj->ik ji,jk->ik ij,j->i ij,i->j ij,ij->i ij,ij->j ij,ij-> ij,ji-> i,i-> i,j->ij
    nij,nj->ni nij,ni->nj nij,njk->nik nij,nkj->nik ni,nj->nij ij,nj->ni nij,jk->nik ijn,jn->in
    ijn,jkn->ikn bqhd,bkhd->bhqk abcd,cdef->abef abcd,dbea->ec ijk,ijk->i ijk,jk->i ijk,ij->k
    ir,jr,kr->ijk ni,ij,nj->n nij,njk,nkl->nil ij,jk,kl->il i,ij,j-> n,ni,nj->ij ijk,jr,kr->ir
    ij,j,jk->ik nij,ni,nj->n nij,jk,nlk->nil ij,ij,ij->i ij,jk,ki-> nij,njk,nkl,nlm->nim
    ijk,ia,jb,kc->abc
""".split()  # noqa: SIM905
TORCH_TYPES = ("float32",) * 4 + ("float64", "complex64", "float16", "bfloat16", "int32", "int64")
METRICS = "euclidean sqeuclidean cityblock chebyshev cosine correlation hamming jaccard".split()  # noqa: SIM905


BURST_SECONDS = 1e-4

Function = Callable[[], object]


class Call(NamedTuple):
    kind: str
    description: str
    theirs: Function
    ours: Function | None  # the same by cachegemm's own function


Draw = Callable[[random.Random], Call | None]  # gives None for a call that is too large


@cache
def _values(dtype: str, count: int) -> np.ndarray:
    values = np.random.default_rng(0).random(count, "float32")
    if dtype.startswith("bool"):
        return values < (0.03 if dtype == "bool, sparse" else 0.4)
    if dtype == "float16":  # whose sums would overflow
        return (values - 0.5).astype(dtype)
    return (values + 1j * values[::-1] if dtype.startswith("complex") else values * 4).astype(dtype)


def _size(rng: random.Random, *limits: int) -> int:
    size = round(rng.choice(limits) ** rng.random())
    return size if size < 32 or rng.random() < 0.7 else size // 32 * 32


def _array(rng: random.Random, dtype: str, shape: Sequence[int], place: int) -> np.ndarray:
    """Return a view of shared values. Operands with different places share no memory."""
    layout = rng.choices(["C", "T", "F", "columns", "steps"], [12, 4, 1, 1, 1])[0]
    count = math.prod(shape)
    start = place % 2 * ELEMENTS + place // 2 * (ELEMENTS - count) // 32 * 16
    values = _values(dtype, 2 * ELEMENTS)[start:]
    if layout in ("columns", "steps") and 2 * count <= ELEMENTS and place < 2:
        wide = values[: 2 * count].reshape(*shape[:-1], 2 * shape[-1])
        return wide[..., ::2] if layout == "steps" else wide[..., : shape[-1]]
    if layout == "T" and len(shape) > 1:
        return values[:count].reshape(*shape[:-2], shape[-1], shape[-2]).swapaxes(-1, -2)
    return values[:count].reshape(shape, order="F" if layout == "F" else "C")


def _types(rng: random.Random) -> tuple[str, Sequence[str]]:
    """Return a name for the kind of types, and the types of two operands."""
    if (chance := rng.random()) < 0.72:
        return "BLAS types", [rng.choice(FLOATS)] * 2
    if chance < 0.93:
        dtype = rng.choice(OTHERS)
        return "other types", ["bool, sparse" if dtype == "bool" and chance < 0.82 else dtype] * 2
    return "mixed types", rng.sample(rng.choice(MIXED), 2)


def _described(name: str, arrays: Sequence[np.ndarray]) -> str:
    def describe(x: np.ndarray) -> str:
        steps = "" if x.flags.c_contiguous else f" by {[s // x.itemsize for s in x.strides]}"
        return f"{'x'.join(map(str, x.shape))}{steps}"

    types = " and ".join(dict.fromkeys(x.dtype.name for x in arrays))
    return f"{name} of {types} {', '.join(map(describe, arrays))}"


def _matrices(rng: random.Random, form: str) -> list[tuple[int, ...]]:
    limits = (16, 300, 3000, 100_000) if form == "vectors" else (16, 300, 3000)
    m, n, k = (
        _size(rng, *limits, *[100_000] * (side == "k" or rng.random() < 0.2)) for side in "mnk"
    )
    if form == "vectors":
        return rng.choices(
            [[(m, k), (k,)], [(k,), (k, n)], [(m, k), (k, 1)], [(k,), (k,)]], [6, 6, 1, 1]
        )[0]
    return [(m, k), (k, m if form == "Gram" else n)]


def _stacks(rng: random.Random) -> list[tuple[int, ...]]:
    m, n, k = (_size(rng, 4, 12, 40, 300) for _ in range(3))
    if rng.random() < 0.3:
        n, k = rng.choice([m, m, 1]), m
    stack = [_size(rng, 10, 30_000)] if rng.random() < 0.8 else [_size(rng, 300), _size(rng, 300)]
    stacks = [stack, stack]
    if rng.random() < 0.3:
        stacks[rng.randrange(2)] = [] if len(stack) == 1 else [stack[0], 1]
    return [(*stacks[0], m, k), (*stacks[1], k, n)]


def product(rng: random.Random) -> Call | None:
    """A call of `matmul` or `dot`."""
    kind, types = _types(rng)
    form = rng.choices(["matrices", "vectors", "Gram", "stacks", "tensors"], [16, 7, 3, 10, 2])[0]
    by_blas = kind == "BLAS types" and form != "tensors"
    shapes = _stacks(rng) if form in ("stacks", "tensors") else _matrices(rng, form)
    sizes, k = list(map(math.prod, shapes)), shapes[0][-1]
    stack = math.prod(np.broadcast_shapes(shapes[0][:-2], shapes[1][:-2]))
    sides = math.prod(shapes[0][-2:]) * math.prod(shapes[1][-2:]) // k**2
    results = sizes[0] * sizes[1] // k**2 if form == "tensors" else stack * sides
    work = results * k * (4 if "complex" in types[0] else 1)
    if max(*sizes, results) > ELEMENTS or work > (
        4e7 if by_blas and k > 1 else 4e5 if "float16" in types else 2e6
    ):
        return None
    if stack > 1 and by_blas and (stack * sides > ELEMENTS / 2 or work > 2e7):
        return None
    a, b = (_array(rng, *x, place) for place, x in enumerate(zip(types, shapes, strict=True)))
    b = a.T if form == "Gram" else b
    name = "dot" if form == "tensors" or (form != "stacks" and rng.random() < 0.35) else "matmul"
    theirs, ours = (partial(getattr(x, name), a, b) for x in (np, cachegemm))
    if (
        name == "matmul" and len(shapes[0]) < 4 and rng.random() < 0.06
    ):  # it meets only the loop's hook
        name, theirs, ours = "matmul with a keyword", partial(theirs, casting="safe"), None
    return Call(f"{form}, {kind}", _described(name, (a, b)), theirs, ours)


def _large_operands(
    rng: random.Random, dtypes: Sequence[str]
) -> tuple[str, np.ndarray, np.ndarray] | None:
    """Draw what takes milliseconds: for its arithmetic, or for an operand that L3 hardly holds."""
    dtype, form = (
        np.dtype(rng.choice(dtypes)),
        rng.choice(["thin", "thin", "thin", "square", "Gram"]),
    )
    if form == "thin":
        elements = round(LARGE_BYTES / dtype.itemsize / 20 ** rng.random())
        few, width = rng.choice([1, _size(rng, 32)]), 3 + _size(rng, 5000)
        k, long = rng.sample([width, elements // width], 2)
        m, n = rng.sample([few, long], 2)
    else:
        m, n, k = (48 * _size(rng, 64) + rng.choice([0, 16, rng.randrange(48)]) for _ in range(3))
        n, k = (m, k * _size(rng, 8)) if form == "Gram" else (n, k)
    work = m * n * k * dtype.itemsize * (2 if dtype.kind == "c" else 1)
    if (
        work > 6e9
        or (form != "thin" and work < 4e8)
        or (m * k + k * n + m * n) * dtype.itemsize > 1.2 * LARGE_BYTES
    ):
        return None
    pool = _values(
        "float32" if dtype.char in "fF" else "float64",
        2 * LARGE_BYTES // (4 if dtype.char in "fF" else 8),
    )
    a = pool.view(dtype)[: m * k].reshape((m, k), order=rng.choice("CCF"))
    b = pool.view(dtype)[-k * n :].reshape((k, n), order=rng.choice("CCF"))
    return form, a, a.T if form == "Gram" else b


def large_product(rng: random.Random) -> Call | None:
    if not (found := _large_operands(rng, FLOATS)):
        return None
    calls = (partial(x.matmul, *found[1:]) for x in (np, cachegemm))
    return Call("large products", _described("matmul", found[1:]), *calls)


def large_torch_product(rng: random.Random) -> Call | None:
    import torch

    if not (found := _large_operands(rng, ["float32"] * 5 + ["float64"])) or found[0] == "Gram":
        return None
    call = partial(torch.matmul, *map(torch.from_numpy, found[1:]))
    return Call("torch, large products", _described("matmul", found[1:]), call, None)


def blas_product(rng: random.Random) -> Call | None:
    """A call of gemm, gemv or syrk in scipy's BLAS."""
    from scipy.linalg import get_blas_funcs

    dtype, name = rng.choice(FLOATS), rng.choice(["gemm", "gemm", "gemv", "syrk"])
    m, n, k = (_size(rng, 16, 300, 3000) for _ in range(3))
    n = {"gemv": 1, "syrk": m}.get(name, n)
    if max(m * k, k * n, m * n) > ELEMENTS or not 4096 < m * n * k < 2e7:
        return None
    pool, turned = _values(dtype, 2 * ELEMENTS), [rng.random() < 0.5 for _ in "ab"]
    a = pool[: m * k].reshape((k, m) if turned[0] else (m, k), order="F")
    b = pool[-k * n :].reshape((n, k) if turned[1] else (k, n), order="F")
    arrays = {"gemm": (a, b), "gemv": (a, b.ravel()), "syrk": (a,)}[name]
    forms = {"trans_a": turned[0], "trans_b": turned[1]} if name == "gemm" else {"trans": turned[0]}
    call = partial(get_blas_funcs(name, (a,)), 1, *arrays, **forms)
    return Call("scipy's BLAS", f"{_described(name, arrays)} {forms}", call, None)


def _subscripts(rng: random.Random) -> str:
    terms, kept = [""] * rng.choice([2, 2, 2, 3, 3, 4]), ""
    for letter in rng.sample("abcdefgh", rng.randint(2, 3 + len(terms))):
        owners = rng.sample(range(len(terms)), rng.choice([1, 1, 2, 2, 2, len(terms)]))
        terms = [term + letter * (place in owners) for place, term in enumerate(terms)]
        kept += letter * (rng.random() < (0.9 if len(owners) == 1 else 0.25))
    *terms, kept = ("".join(rng.sample(x, len(x))) for x in (*terms, kept))
    return f"{','.join(terms)}->{kept}"


def contraction(rng: random.Random) -> Call | None:
    """A call of plain `einsum`."""
    kind, types = _types(rng)
    subscripts = rng.choice(SUBSCRIPTS) if rng.random() < 0.5 else _subscripts(rng)
    *terms, kept = subscripts.replace("->", ",").split(",")
    letters = sorted({*"".join(terms)})
    limits = (8, 100, 3000) if len(letters) < 4 else (6, 30, 200)
    sizes = {
        x: _size(rng, *((30_000,) if x == "n" else limits)) + (rng.random() < 0.8) for x in letters
    }
    if "n" in letters and rng.random() < 0.3:
        sizes |= dict.fromkeys(set(letters) - {"n"}, rng.choice([2, 3, 3, 4, 6]))
    shapes = [[sizes[x] for x in term] for term in (*terms, kept)]
    turns = math.prod(sizes.values()) * len(terms)
    if (
        not all(terms)
        or max(map(math.prod, shapes)) > ELEMENTS / 2
        or turns > (4e5 if "float16" in types else 3e6)
    ):
        return None
    arrays = [_array(rng, types[min(i, 1)], x, i) for i, x in enumerate(shapes[:-1])]
    calls = (partial(x.einsum, subscripts, *arrays) for x in (np, cachegemm))
    return Call(
        f"einsum of {'two' if len(terms) == 2 else 'more'}, {kind}",
        _described(subscripts, arrays),
        *calls,
    )


def tensordot(rng: random.Random) -> Call | None:
    """A call of `tensordot`."""
    kind, types = _types(rng)
    summed, *kept = (
        [1 + _size(rng, 4, 30, 300) for _ in range(rng.randint(1, 2))] for _ in range(3)
    )
    work = math.prod(summed + kept[0] + kept[1])
    shapes = [summed + x for x in kept]
    if (
        work > (2e7 if kind == "BLAS types" else 4e5)
        or max(map(math.prod, [*shapes, kept[0] + kept[1]])) > ELEMENTS / 2
    ):
        return None
    orders = [rng.sample(range(len(x)), len(x)) for x in shapes]
    a, b = (_array(rng, types[i], [shapes[i][x] for x in orders[i]], i) for i in range(2))
    axes = [[order.index(x) for x in range(len(summed))] for order in orders]
    calls = (partial(x.tensordot, a, b, axes) for x in (np, cachegemm))
    return Call(f"tensordot, {kind}", f"{_described('tensordot', (a, b))} over {axes}", *calls)


def distances(rng: random.Random) -> Call | None:
    """A call of scipy's `cdist` or `pdist`."""
    from scipy.spatial import distance

    metric, name = rng.choice(METRICS), rng.choice(["cdist"] * 3 + ["pdist"])
    dtype = "bool" if metric == "jaccard" else rng.choice(["float64"] * 3 + ["float32"])
    m, n, d = (
        _size(rng, 4, 100, 10_000),
        _size(rng, 4, 100, 10_000),
        1 + _size(rng, 16, 1000, 100_000),
    )
    if (m * n if name == "cdist" else m * m / 2) * (d + 6) > 2e6 or max(m, n) * d > ELEMENTS:
        return None
    pool = _values(dtype, 2 * ELEMENTS)
    arrays = [pool[: m * d].reshape(m, d), pool[-n * d :].reshape(n, d)][: 1 + (name == "cdist")]
    call = partial(getattr(distance, name), *arrays, metric)
    return Call("distances", _described(f"{name} {metric}", arrays), call, None)


@cache
def _tensor_values(dtype: str) -> Any:
    import torch

    values = torch.from_numpy(_values("float32", 4 * ELEMENTS))
    return (values - 2).to(getattr(torch, dtype))


def torch_product(rng: random.Random) -> Call | None:
    """A call of torch's `matmul`, `mv` or `addmm`, the last as in a linear layer."""
    import torch

    dtype = rng.choice(TORCH_TYPES)
    by_blas = dtype in ("float32", "float64", "complex64")
    members = _size(rng, 512) if rng.random() < 0.15 and by_blas else 1
    m, n, k = _size(rng, 32, 2048), _size(rng, 4096), _size(rng, 4096)
    most = 5e7 if by_blas else 4e5 if dtype == "float16" else 3e6
    work = members * m * n * k * (4 if dtype == "complex64" else 1)
    if not 500 < work < most or members * max(m * k, k * n, m * n) > 2 * ELEMENTS:
        return None
    form, stack, pool = (
        rng.choice(["NN", "NT", "NT", "TN"]),
        [members] * (members > 1),
        _tensor_values(dtype),
    )
    a, b = pool[: members * m * k], pool[2 * ELEMENTS :][: members * k * n]
    a = a.view(*stack, m, k) if form[0] == "N" else a.view(*stack, k, m).mT
    b = b.view(*stack, k, n) if form[1] == "N" else b.view(*stack, n, k).mT
    call = partial(torch.matmul, a, b)
    if members == 1 and m == 1 and by_blas and rng.random() < 0.3:
        form, call = f"{form} mv", partial(torch.mv, b.T, a[0])
    elif members == 1 and form == "NT":
        form, call = "NT addmm", partial(torch.addmm, pool[:n], a, b)
    description = f"{dtype} {f'{members} of ' * (members > 1)}{m}x{n}x{k} {form}"
    return Call(f"torch, {'BLAS' if by_blas else 'other'} types", description, call, None)


def calls(draw: Draw, seed: int, count: int) -> Iterator[Call]:
    rng = random.Random(f"{draw.__name__} {seed}")
    while count:
        if call := draw(rng):
            count -= 1
            yield call


def seconds(function: Function) -> float:
    """Time a call. A first burst warms the caches, and lets the other side's threads go to rest."""
    first = burst(function, BURST_SECONDS)
    return first if first > 50 * BURST_SECONDS else burst(function, BURST_SECONDS)
