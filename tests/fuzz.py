"""A seeded differential fuzzer: random calls of gemm against exact references.

Each seed makes one case, so `--seed N --cases 1` repeats a failure. Most cases are one call. The
others repeat a call with other thread counts or other values, spread dependent calls over OpenCL
queues, compare `accelerate` with plain numpy, compute distances, or search.
"""

import argparse
import contextlib
import itertools
import random
import threading
import time
from importlib.util import find_spec

import fuzz_accelerate
import fuzz_distances
import fuzz_scipy_blas
import fuzz_search
import fuzz_sequences
import numpy as np
from support import cuda_arrays, data
from support.devices import on_host
from support.float_modes import FLOAT_MODES, float_mode
from support.formula import reproducible, sum_type
from support.layouts import LAYOUTS, laid_out, only_writes

import cachegemm
from cachegemm._backends import cpu

OPENCL_SHARE = 0.02  # a new kernel's build costs as much as a thousand calls
THREADS_SHARE = 0.1
SEQUENCES_SHARE = 0.04
NUMPY_SHARE = 0.04
SCIPY_SHARE = 0.02 if find_spec("scipy") else 0
SEARCH_SHARE = 0.01
DISTANCES_SHARE = 0.05
QUEUES_SHARE = 0.25  # of the cases on OpenCL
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
        "winograd_side": [1, 20],
    }
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.35}


class Case:
    """One random call, and the result that it must give."""

    def __init__(self, seed, backends):
        self.rng = rng = random.Random(seed)
        left, right, self.dtype = draw_types(rng)
        self.tuning = draw_tuning(rng)
        self.float_mode = rng.choice(FLOAT_MODES) if rng.random() < 0.3 else None
        rare = rng.random() < OPENCL_SHARE
        self.options = {
            "backend": rng.choice(backends) if rare else backends[0],
            "mode": rng.choice(["standard", "standard", "reproducible", "fast", "batch_invariant"]),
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
            if self.inexact and rng.random() < 0.5:  # one that has to be rounded to the sum's type
                epilogue["alpha"] = np.asarray(data.widened(epilogue["alpha"]) / 3)
            for _ in range(rng.randint(0, 2) if epilogue["alpha"].size > 1 else 0):
                epilogue["alpha"].flat[rng.randrange(epilogue["alpha"].size)] = 0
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

    def spoil_unread_terms(self):
        """Put NaN and infinity in the rows of `a`, or columns of `b`, whose alpha is zero."""
        alpha = self.epilogue.get("alpha", np.ones(()))
        lines = self.a if alpha.ndim == 2 else self.b.swapaxes(-1, -2) if alpha.ndim else None
        if lines is None or kind(lines.dtype) < 2 or np.may_share_memory(self.a, self.b):
            return
        for line in np.flatnonzero(alpha == 0) if lines.size else ():
            bad = self.rng.choice([np.nan, np.inf, -np.inf])
            lines[..., line, self.rng.randrange(lines.shape[-1])] = bad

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

    def _is_quantisable(self):
        """On the CPU, mode "fast" would round `a`."""
        rounds = self.options["mode"] == "fast" and self.options["backend"] == "cpu"
        is_whole = self.b.dtype == "float32" and not self.inexact and np.isfinite(self.b).all()
        return is_whole and not rounds

    def _quantised(self):
        """Pack the small whole numbers of `b` in a random form, which holds them exactly."""
        rng, (k, n) = self.rng, self.b.shape
        group = rng.choice([16, 32, 96, 128, None])
        sides = (-(-k // group) if group else 1, n)
        scale = data.small(sides, "float32", rng.getrandbits(16)) // 99 * 2 + 1  # 1 or -1
        q = self.b * scale[np.arange(k) // (group or k or 1)]
        form = {"scale": scale, "group": group, "bits": rng.choice([4, 8]), "backend": self._home()}
        if rng.random() < 0.5:
            return cachegemm.pack(q.astype("int8"), **form)
        return cachegemm.pack((q + 7).astype("uint8"), zero_point=7, **form)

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
        elif b.ndim == 2 and self._is_quantisable() and rng.random() < 0.3:
            b, trans_b = self._quantised(), "N"
        elif b.ndim == 2 and rng.random() < 0.15:
            widens = self.inexact and rng.random() < 0.5
            stored = sum_type(a.dtype, b.dtype, self.dtype) if widens else None
            with float_mode(self.float_mode):
                b = cachegemm.pack(b, trans_b=trans_b, dtype=stored, backend=self._home())
            trans_b = "N"
        if "bias" in keywords:
            keywords["bias"] = self._stored(keywords["bias"])
        arguments = {"a": a, "b": b, "out": out, "trans_a": trans_a, "trans_b": trans_b, **keywords}
        if self.options["backend"] == "cuda":
            return self._in_cuda_memory(arguments)
        for name in ("a", "b", "out", "bias"):
            if isinstance(arguments.get(name), np.ndarray) and self._home() == "opencl":
                arguments[name] = cachegemm.to_device(arguments[name])
        return arguments

    def _in_cuda_memory(self, arguments):
        """Move most operands to one library, or now and then to both, in their own layouts."""
        rng = self.rng
        libraries = rng.sample(cuda_arrays.LIBRARIES, rng.choice([1, 1, 1, 2]))
        for name in ("a", "b", "out", "bias", "alpha"):
            x, library = arguments.get(name), rng.choice(libraries)
            fits = isinstance(x, np.ndarray) and x.size and cuda_arrays.can_hold(library, x)
            if fits and (name != "alpha" or kind(x.dtype) < 3) and rng.random() < 0.85:
                arguments[name] = cuda_arrays.on_device(library, x)
        return arguments

    def _home(self):
        """Draw where an operand lives."""
        own = self.options["backend"].replace("auto", "opencl")
        return own if own != "cpu" and self.rng.random() < 0.25 else "cpu"


def describe(value):
    if getattr(value, "strides", ()):
        return f"{type(value).__name__} {value.dtype}{value.shape} with strides {value.strides}"
    return repr(value)


def check_call(seed, backends):
    case = Case(seed, backends)
    expected = case.expected()
    case.spoil_unread_terms()
    with cpu.overridden(**case.tuning):
        arguments = case.arguments()
        out = arguments["out"]
        try:
            fence = only_writes(out) if isinstance(out, np.ndarray) else contextlib.nullcontext()
            with fence, float_mode(case.float_mode):
                result = cachegemm.gemm(**arguments)
                if not isinstance(result, np.ndarray | np.generic) and out is None:
                    result = cachegemm.gemm(**arguments)  # which may replay the first
            result = on_host(result)
            data.assert_equal(result, expected)
            if case.inexact:
                data.assert_same_bits(result.astype(case.dtype), expected)
        except Exception as error:
            error.add_note(f"seed {seed}, tuning {case.tuning}, float mode {case.float_mode}")
            error.add_note("\n".join(f"  {key} = {describe(x)}" for key, x in arguments.items()))
            raise


def check_threads(seed):
    """In "standard", the thread count changes no bit of a product that has rounding errors."""
    rng = random.Random(seed)
    dtype, tuning = rng.choice(data.FLOATS * 3 + data.INEXACT), draw_tuning(rng)
    if rng.random() < 0.7:
        members, k = rng.randint(2, 80), rng.randint(1, rng.choice([20, 150]))
        m, n = rng.randint(1, rng.choice([4, 20])), rng.randint(1, 20)
        shapes = [(rng.choice([members] * 5 + [1]), *shape) for shape in [(m, k), (k, n)]]
    else:
        shapes = draw_shapes(rng, 1_000_000)
    a, b = (
        laid_out(data.normal(shape, dtype, rng.getrandbits(16)), rng.choice("CCCF"))
        for shape in shapes
    )
    options = {"alpha": rng.choice([1, 1, 0.3]), "mode": "standard"}
    with cpu.overridden(**tuning):
        alone = np.asarray(cachegemm.gemm(a, b, threads=1, **options))
        for threads in (2, rng.randint(3, 16)):
            note = f"seed {seed}, tuning {tuning}, {threads} threads, {describe(a)}, {describe(b)}"
            shared = np.asarray(cachegemm.gemm(a, b, threads=threads, **options))
            data.assert_same_bits(shared, alone, note)


def check_queues(seed):
    """Products that share arrays act in the order of their calls, whichever queues they are on."""
    import pyopencl as cl

    rng = random.Random(seed)
    context = cachegemm.to_device(np.zeros(1, "int32")).context
    unordered = context.devices[0].queue_properties & (
        cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    )
    queues = [cl.CommandQueue(context, properties=rng.choice([0, unordered])) for _ in range(3)]
    hosts = [data.full_range((24, 24), "int32", rng.getrandbits(16)) for _ in range(6)]
    arrays = [cachegemm.to_device(host, rng.choice(queues)) for host in hosts]
    for beta in (0, 1):  # so that no kernel is built, or tried out, behind the gate
        cachegemm.gemm(*arrays[:2], cachegemm.to_device(hosts[0], queues[0]), beta=beta).finish()
    # One array is late, so the products that need it stay behind while others could overtake them.
    gate, steps = cl.UserEvent(context), []
    rng.choice(arrays).events.append(gate)
    opener = threading.Timer(0.05, gate.set_status, [cl.command_execution_status.COMPLETE])
    opener.start()
    try:
        for _ in range(rng.randint(2, 8)):
            a, b, out = (rng.randrange(len(arrays)) for _ in range(3))
            beta, queue = rng.randint(0, 1), rng.randrange(len(queues))
            steps.append(f"x{out} = x{a} @ x{b} + {beta} * x{out} on queue {queue}")
            cachegemm.gemm(arrays[a], arrays[b], arrays[out], beta=beta, device=queues[queue])
            hosts[out] = hosts[a] @ hosts[b] + beta * hosts[out]
    finally:
        opener.join()
    for array, host in zip(arrays, hosts, strict=True):
        data.assert_equal(array.get(), host, f"seed {seed}: {steps}")


def check(seed, backends):
    draw = random.Random(f"kind {seed}").random()
    on_opencl = 0 if "opencl" not in backends else OPENCL_SHARE if "cpu" in backends else 1
    if draw < QUEUES_SHARE * on_opencl:
        check_queues(seed)
    elif draw > 1 - THREADS_SHARE and "cpu" in backends:
        check_threads(seed)
    elif 0.5 < draw < 0.5 + SEQUENCES_SHARE:
        fuzz_sequences.check_products(seed, backends[0])
        fuzz_sequences.check_contractions(seed)
    elif 0.6 < draw < 0.6 + NUMPY_SHARE and "cpu" in backends:
        fuzz_accelerate.check(seed)
    elif 0.7 < draw < 0.7 + SCIPY_SHARE and "cpu" in backends:
        fuzz_scipy_blas.check(seed)
    elif 0.8 < draw < 0.8 + SEARCH_SHARE:
        fuzz_search.check(seed, backends[0])
    elif 0.4 < draw < 0.4 + DISTANCES_SHARE and "cpu" in backends:
        fuzz_distances.check(seed)
    else:
        check_call(seed, backends)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--cases", type=int, help="stop after this many")
    parser.add_argument("--seed", type=int, default=int(time.time()) * 10**6, help="the first seed")
    parser.add_argument("--backend", choices=["cpu", "opencl", "cuda"], help="by default, not CUDA")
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
