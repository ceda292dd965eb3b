"""Checks what `accelerate` takes from torch on the CPU, as choices.py does for numpy."""

from . import choices, drawn

if __name__ == "__main__":
    choices.check(
        "torch-choices",
        {drawn.torch_product: 0.97, drawn.large_torch_product: 0.03},
        ["torch"],
        None,
    )
