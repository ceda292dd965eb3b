"""A seeded differential fuzzer: random calls of gemm against exact references.

Each seed makes one call, so `--seed N --cases 1` repeats a failure.
"""

import argparse
import contextlib
import itertools
import random
import time

import numpy as np
from support import data
from support.formula import reproducible
from support.layouts import LAYOUTS, laid_out, only_writes

import cachegemm
from cachegemm._backends import cpu

OPENCL_SHARE = 0.02  # a new kernel's build costs as much as a thousand calls
EDGES = [
    size + step for size in (4, 6, 8, 12, 16, 32, 48, 64, 128, 256, 512) for step in (-1, 0, 1)
]


def kind(dtype):
    return {"b": 0, "i": 1, "u": 1, "c": 3}.get(dtype.kind, 2)


def draw_types(rng):
    left = rng.choice(data.ALL_TYPES if rng.random() < 0.6 else data.FLOATS)
    right = left if rng.random() < 0.7 else rng.choice(data.ALL_TYPES)
    results = [
        dtype
        for dtype in data.ALL_TYPES
        if kind(dtype) >= max(kind(left), kind(right))
        and (kind(dtype) != 1 or dtype.itemsize >= max(left.itemsize, right.itemsize))
    ]
    return left, right, left if left in results and rng.random() < 0.6 else rng.choice(results)


def draw_shapes(rng, most_work):
    def size():
        choices = [rng.randint(0, 5), rng.randint(1, 20), rng.choice(EDGES), rng.randint(1, 3000)]
        return rng.choices(choices, [3, 3, 4, 1])[0]

    while True:
        m, n, k = size(), size(), size()
        stack = [rng.choice([1, 2, 3, 17, 70]) for _ in range(rng.choice([0, 0, 0, 1, 1, 2]))]
        if np.prod([*stack, m + 1, n + 1, k + 8]) <= most_work:
            break

    def own_stack():
        return [rng.choice([size, size, 1]) for size in stack[rng.choice([0, 0, 0, 1, 2]) :]]

    left = (k,) if rng.random() < 0.07 else (*own_stack(), m, k)
    right = (k,) if rng.random() < 0.07 else (*own_stack(), k, n)
    return left, right


def draw_tuning(rng):
    choices = {
        "isa": sorted({kernel.isa for kernel in cpu.kernels() if kernel.available}),
        "mc": [1, 13, 50],
        "kc": [1, 8, 37],
        "nc": [1, 40, 100],
        "thread_work": [1],
        "pack_rows": [1, 1000],
        "strassen_min": [8, 30],
    }
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.35}


class Case:
    """One random call, and the result that it must give."""

    def __init__(self, seed, backends):
        self.rng = rng = random.Random(seed)
        left, right, self.dtype = draw_types(rng)
        self.tuning = draw_tuning(rng)
        rare = rng.random() < OPENCL_SHARE
        self.options = {
            "backend": rng.choice(backends) if rare else backends[0],
            "mode": rng.choice(["standard", "standard", "reproducible", "fast"]),
            "threads": rng.choice([1, 2, 3, 8]),
        }
        # Only the formula predicts the bits of inexact data, and it is slow.
        self.inexact = (
            self.options["mode"] == "reproducible"
            and min(kind(left), kind(right)) >= 2
            and rng.random() < 0.3
        )
        shapes = draw_shapes(rng, 30_000 if self.inexact else 3_000_000)
        self.a, self.b = self._values(shapes[0], left), self._values(shapes[1], right)
        if left == right and self.a.ndim > 1 and self.a.shape[-2] < 200 and rng.random() < 0.1:
            self.b = self.a.swapaxes(-1, -2)
        self.shape = data.exact(self.a, self.b).shape
        self.out = self._values(self.shape, self.dtype) if rng.random() < 0.6 else None
        self.epilogue = self._draw_epilogue()

    def _values(self, shape, dtype):
        rng, seed = self.rng, self.rng.getrandbits(16)
        if self.inexact:
            return np.asarray(data.mixed((*shape, 1), dtype, seed)[..., 0])
        if kind(dtype) == kind(self.dtype) == 1 and rng.random() < 0.6:
            values = data.full_range((*shape, 1), dtype, seed)[..., 0]
            return np.asarray(values >> dtype.type(rng.randrange(8 * dtype.itemsize)))
        return data.small(shape, dtype, seed)

    def _draw_epilogue(self):
        rng, epilogue = self.rng, {}
        real = np.finfo(self.dtype).dtype if self.dtype.kind == "c" else self.dtype
        factor = real if self.options["mode"] == "reproducible" else self.dtype
        matrices = self.a.ndim > 1 and self.b.ndim > 1
        if rng.random() < 0.5:
            shapes = [(), self.shape[-1:], (self.shape[-2], 1)] if matrices else [()]
            epilogue["alpha"] = self._values(rng.choice(shapes), factor)
        if self.out is not None and rng.random() < 0.6:
            epilogue["beta"] = self._values((), factor)
        if self.dtype != bool and rng.random() < 0.3:
            shape = [rng.choice([size, size, 1]) for size in self.shape[rng.randint(0, 3) :]]
            epilogue["bias"] = self._values(tuple(shape), self.dtype)
        if kind(self.dtype) == 2 and rng.random() < 0.2:
            epilogue["activation"] = "relu"
        return epilogue

    def expected(self):
        a, b, out, epilogue = self.a, self.b, self.out, self.epilogue
        if self.inexact:
            a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
            full = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
            if "bias" in epilogue:
                bias = np.broadcast_to(epilogue["bias"], self.shape).reshape(full)
                epilogue = {**epilogue, "bias": bias}
            out = None if out is None else out.reshape(full)
            return reproducible(a, b, out, dtype=self.dtype, **epilogue).reshape(self.shape)
        wide = (lambda x: np.asarray(x).astype("uint64")) if kind(self.dtype) == 1 else data.widened
        with np.errstate(over="ignore"):
            total = wide(epilogue.get("alpha", 1)) * np.matmul(wide(a), wide(b))
            total = total + wide(epilogue.get("beta", 0)) * wide(0 if out is None else out)
            total = total + wide(epilogue.get("bias", 0))
        return np.maximum(total, 0) if "activation" in epilogue else total

    def _stored(self, values):
        return laid_out(values, self.rng.choice(["C"] * 6 + ["F"] * 3 + list(LAYOUTS)))

    def _operand(self, values):
        """Return the operand as stored, and the transposition that gives `values` back."""
        trans = self.rng.choice("NNTC")
        values = values.conj() if trans == "C" and values.dtype.kind == "c" else values
        values = values.swapaxes(-1, -2) if trans != "N" and values.ndim > 1 else values
        return self._stored(values), trans

    def _alias(self, operand):
        """Return a copy of `operand` and an `out` that overlap at a random offset."""
        offset = self.rng.randint(0, operand.nbytes)
        memory = np.zeros(operand.nbytes + self.out.nbytes + 1, "uint8")
        out = np.ndarray(self.shape, self.dtype, memory, offset // self.rng.choice([1, 1000]))
        moved = np.ndarray(operand.shape, operand.dtype, memory)
        moved[...] = operand
        return moved, out

    def arguments(self):
        rng, keywords = self.rng, {**self.options, **self.epilogue, "dtype": self.dtype}
        (a, trans_a), (b, trans_b) = self._operand(self.a), self._operand(self.b)
        if np.may_share_memory(self.a, self.b):
            a = b = self._stored(self.a)
            trans_a, trans_b = "N", "T"
        out = None if self.out is None else self._stored(self.out)
        if out is not None and not keywords.get("beta") and rng.random() < 0.3:
            if rng.random() < 0.5:
                a, out = self._alias(a)
            else:
                b, out = self._alias(b)
        elif b.ndim == 2 and rng.random() < 0.15:
            b, trans_b = cachegemm.pack(b, trans_b=trans_b, backend=self._home()), "N"
        if "bias" in keywords:
            keywords["bias"] = self._stored(keywords["bias"])
        arguments = {"a": a, "b": b, "out": out, "trans_a": trans_a, "trans_b": trans_b, **keywords}
        for name in ("a", "b", "out", "bias"):
            if isinstance(arguments.get(name), np.ndarray) and self._home() == "opencl":
                arguments[name] = cachegemm.to_device(arguments[name])
        return arguments

    def _home(self):
        """Draw where an operand lives."""
        return "opencl" if self.options["backend"] != "cpu" and self.rng.random() < 0.25 else "cpu"


def describe(value):
    if getattr(value, "strides", ()):
        return f"{type(value).__name__} {value.dtype}{value.shape} with strides {value.strides}"
    return repr(value)


def check(seed, backends):
    case = Case(seed, backends)
    expected = case.expected()
    with cpu.overridden(**case.tuning):
        arguments = case.arguments()
        out = arguments["out"]
        try:
            with only_writes(out) if isinstance(out, np.ndarray) else contextlib.nullcontext():
                result = cachegemm.gemm(**arguments)
            result = np.asarray(result.get() if hasattr(result, "queue") else result)
            data.assert_equal(result, expected)
            if case.inexact:
                data.assert_same_bits(result.astype(case.dtype), expected)
        except Exception as error:
            error.add_note(f"seed {seed}, tuning {case.tuning}")
            error.add_note("\n".join(f"  {key} = {describe(x)}" for key, x in arguments.items()))
            raise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--cases", type=int, help="stop after this many")
    parser.add_argument("--seed", type=int, default=int(time.time()) * 10**6, help="the first seed")
    parser.add_argument("--backend", choices=["cpu", "opencl"], help="by default, all there are")
    parser.add_argument("--verbose", action="store_true", help="print each seed, to find a crash")
    options = parser.parse_args()
    available = ["cpu", "opencl", "auto"] if cachegemm.devices() else ["cpu"]
    backends = [options.backend] if options.backend else available
    print(f"fuzzing {', '.join(backends)} from seed {options.seed}", flush=True)
    deadline, count = time.monotonic() + options.seconds, 0
    for seed in itertools.islice(itertools.count(options.seed), options.cases):
        if time.monotonic() > deadline:
            break
        if options.verbose:
            print(seed, flush=True)
        check(seed, backends)
        count += 1
    print(f"{count} cases passed")


if __name__ == "__main__":
    main()
