"""The error of float64 in mode "fast" on uneven data: `python -m bench.gpu.accuracy`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch

import cachegemm

from ..report import table

SIZE, SAMPLES = 8192, 24


def _data() -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    torch.manual_seed(0)
    a, b = torch.randn(2, SIZE, SIZE, dtype=torch.float64, device="cuda")
    scales = torch.logspace(-50, 50, SIZE, dtype=a.dtype, device=a.device)
    yield "normal", a, b
    yield "positive", a.abs(), b.abs()
    yield "rows and columns scaled by 1e-50 to 1e50", a * scales[:, None], b * scales
    for binades in (12, 60):
        spread = 2 ** (binades * torch.rand(SIZE, dtype=a.dtype, device=a.device))
        yield (
            f"terms scaled by 1 to 2^{binades} in `a`, and back in `b`",
            a * spread,
            (b.T / spread).T,
        )
    left, right = a[:, : SIZE // 2], b[: SIZE // 2]
    yield "sums that cancel to 1e-9", torch.cat([left, -left * (1 + 1e-9)], 1), right.repeat(2, 1)


def main() -> None:
    rows, picks = [], slice(None, None, SIZE // SAMPLES)
    for name, a, b in _data():
        left, right = (x.cpu().numpy().astype(np.longdouble) for x in (a[picks], b[:, picks]))
        true, unit = left @ right, 2.0**-53 * (abs(left) @ abs(right))
        results = [a @ b, cachegemm.gemm(a, b), cachegemm.gemm(a, b, mode="fast")]
        errors = [(abs(x[picks, picks].cpu().numpy() - true) / unit).max() for x in results]
        note = " (the standard product ran)" * torch.equal(*results[1:])
        rows.append([name, *(f"{x:.2g}" for x in errors[:2]), f"{errors[2]:.2g}{note}"])
    print(table(["Data", "cuBLAS", '`"standard"`', '`"fast"`'], rows))


if __name__ == "__main__":
    main()
