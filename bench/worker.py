"""A process that holds one library, and runs only while its turn lasts: idle BLAS threads spin."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from . import libraries
from .cases import Entrant
from .lab import burst
from .layers import Call
from .products import Operands, Product, make_operands

WARM_UP_SECONDS = 0.002
# A call this long refills the caches in a small part of its time, so its warm-up need only wake the
# threads. That is left to a small product.
SELF_WARMING_SECONDS = 0.04
WAKER = Product(256, 256, 256, "float32")
# These would choose a peer's kernel, or cap the threads.
UNSET = (
    *("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "BLIS_ARCH_TYPE"),
    *("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"),
)


def _status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


@contextlib.contextmanager
def _on_first_cpu() -> Iterator[None]:
    """Virtual CPUs differ by a fifth, with their neighbours' load, so lone threads share one."""
    if sys.platform == "win32":
        pin = partial(ctypes.windll.kernel32.SetThreadAffinityMask, ctypes.c_void_p(-2))
        allowed = pin(1)
    else:
        pin, allowed = partial(os.sched_setaffinity, 0), os.sched_getaffinity(0)
        pin({min(allowed)})
    try:
        yield
    finally:
        pin(allowed)


class Server:
    """The requests that a worker answers."""

    def __init__(self, library: str) -> None:
        self.library = library
        self.pinned = False
        self.operands: dict[Product, Operands] = {}
        self.calls: dict[Entrant, Call] = {}
        self.latest: dict[Entrant, float] = {}
        self.wake: Call = lambda: None  # each ONNX Runtime session has threads of its own
        if library not in ("onnxruntime", "faiss", "xsmm", "scipy"):
            self.wake = libraries.make_call(Entrant(library, WAKER), make_operands(WAKER))

    def describe(self) -> str:
        return libraries.describe(self.library)

    def set_up(self, threads: int, products: Iterable[Product] = ()) -> None:
        libraries.set_threads(self.library, threads)
        self.pinned = threads == 1 and sys.platform != "darwin"
        for product in products:
            if product not in self.operands:
                self.operands[product] = make_operands(product)

    def clear(self) -> None:
        self.operands.clear()
        self.calls.clear()

    def prepare(self, entrant: Entrant) -> float:
        """Make the call once, check its result, and return its time."""
        operands = self.operands[entrant.product]
        call = self.calls[entrant] = libraries.make_call(entrant, operands)
        checked = getattr(call, "checked_seconds", None)
        self.latest[entrant] = checked or libraries.run_checked(entrant, operands, call)
        return self.latest[entrant]

    def time(self, entrant: Entrant, seconds: float) -> float:
        call = self.calls[entrant]
        warm_up = call if self.latest[entrant] < SELF_WARMING_SECONDS else self.wake
        with _on_first_cpu() if self.pinned else contextlib.nullcontext():
            burst(warm_up, WARM_UP_SECONDS)
            self.latest[entrant] = burst(call, seconds)
        return self.latest[entrant]

    def memory(self, entrant: Entrant) -> int:
        """Return the bytes by which one call raises the resident memory at its peak (Linux)."""
        call = libraries.make_call(entrant, make_operands(entrant.product))
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
        before = _status_bytes("VmRSS")
        call()
        return _status_bytes("VmHWM") - before


class Worker:
    """The near end of a worker process. Use it in a `with` block."""

    def __init__(
        self,
        library: str,
        variables: Mapping[str, str] | None = None,
        python: Sequence[str] = (sys.executable,),
    ) -> None:
        self.library = library
        inherited = {name: value for name, value in os.environ.items() if name not in UNSET}
        # In a process group of its own, a stopped worker is hung up on if this process dies.
        self._process = subprocess.Popen(
            [*python, "-m", "bench.worker", library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parent.parent,
            env=inherited | dict(variables or {}),
            process_group=0,
        )

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()

    def ask(self, request: str, *arguments: object):
        self.send(request, *arguments)
        return self.receive()

    def send(self, request: str, *arguments: object) -> None:
        """Wake the process, and have it run a method of `Server`."""
        self._latest = (request, arguments)
        self._process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):  # which `receive` reports
            pickle.dump(self._latest, self._process.stdin)
            self._process.stdin.flush()

    def receive(self):
        """Wait for the answer, and stop the process again."""
        process = self._process
        try:
            answer = pickle.load(process.stdout)
        except EOFError:
            ending = f"{self.library} ended with {process.wait()} on {self._latest}"
            raise ChildProcessError(ending) from None
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(library: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints stays out of the answers
    server = Server(library)
    gc.disable()
    while sys.stdin.buffer.peek(1):
        request, arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = getattr(server, request)(*arguments)
        except Exception as error:
            answer = error
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
