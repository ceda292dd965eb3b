"""The objects in `pickles/`, and the values that they stand for.

    python tests/ecosystem/stored.py FOLDER

writes them with the release that is installed. A folder is written once, and never again: it is
what that release's users have on their disks.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import cachegemm

FOLDERS = sorted((Path(__file__).parent / "pickles").iterdir())
SAVED = Path(__file__).parent / "saved"  # MODELS, by each version of `save`'s format
K, N = 69, 5  # two groups of 32 and a short one; an odd k leaves half a byte over at 4 bits


def integers(shape, low, high, dtype):
    return (np.arange(np.prod(shape)).reshape(shape) * 37 % 257 % (high - low) + low).astype(dtype)


def quantised(bits, dtype, group, offsets, unit=0.25):
    """Return pack's arguments, and the matrix, which float32 holds exactly."""
    low = -(1 << bits - 1) if dtype == "int8" else 0
    q = integers((K, N), low, low + (1 << bits), dtype)
    groups = np.arange(K) // (group or K)
    sides = (groups[-1] + 1, N)
    scale, offset = (
        integers(sides, 1, 8, "float32") * unit,
        integers(sides, -3, 4, "float32") * unit,
    )
    arguments = {"b": q, "scale": scale, "bits": bits, "group": group}
    matrix = scale[groups] * q + offset[groups] * offsets
    return arguments | ({"offset": offset} if offsets else {}), matrix


def plain(dtype):
    matrix = integers((K, N), -100, 100, dtype)
    return {"b": matrix}, matrix


PACKED = {
    "4-bits": quantised(4, "int8", 32, offsets=False),
    "4-bits-offsets": quantised(4, "uint8", 32, offsets=True),
    "4-bits-wide-scales": quantised(4, "int8", 64, offsets=True, unit=2.0**-30),
    "8-bits": quantised(8, "int8", None, offsets=False),
    "8-bits-offsets": quantised(8, "uint8", 32, offsets=True),
    "int8": plain("int8"),
    "float16": plain("float16"),
}

MODELS = {
    "plain": {},
    "bfloat16": {"dtype": "bfloat16"},
    "4-bits": {"bits": 4, "group": 64, "mode": "reproducible"},
    "8-bits": {"bits": 8},
}


def model():
    """Return a perceptron whose weights every form holds exactly: each group's peak is -1."""
    import torch
    from torch import nn

    layers = nn.Sequential(nn.Linear(K, N), nn.ReLU(), nn.Linear(N, 3, bias=False))
    for values in layers.requires_grad_(False).parameters():
        values.copy_(torch.from_numpy(integers(values.shape, -7, 8, "float32") / 8))
        values[..., ::32] = -1
    return layers


def write(folder):
    import torch

    from cachegemm.torch import convert

    folder.mkdir()
    for name, (arguments, _) in PACKED.items():
        (folder / f"packed-{name}.pickle").write_bytes(pickle.dumps(cachegemm.pack(**arguments)))
    for name, arguments in MODELS.items():
        converted = convert(model(), **arguments)
        (folder / f"model-{name}.pickle").write_bytes(pickle.dumps(converted))
        torch.save(converted, folder / f"model-{name}.pt")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
