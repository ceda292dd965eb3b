"""Times a converted Llama on a card, against torch's bfloat16: `python -m bench.gpu.llama`.

It has the shape of Llama 3 8B, and random weights.
"""

from __future__ import annotations

import argparse
import copy
import statistics
from collections.abc import Callable
from typing import Any

import torch
import transformers

from cachegemm._base._packed import unwrap
from cachegemm.lab._timing import speedup, take_turns
from cachegemm.torch import convert

from .. import pages, records
from ..records import Record
from .contenders import wall_seconds
from .workloads import graph_of

CONTEXT, CACHED, PROMPT, ROUNDS, CALLS = 128, 256, 1024, 11, 4
BASE = "torch's `bfloat16`"
SETTINGS: dict[str, dict[str, Any]] = {
    "`bits=8`": {"bits": 8},
    "`bits=4`": {"bits": 4},
    '`bits=4, mode="fast"`': {"bits": 4, "mode": "fast"},
}


def _model(layers: int) -> Any:
    config = transformers.LlamaConfig(
        vocab_size=128_256,
        hidden_size=4096,
        intermediate_size=14_336,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
    )
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def _gigabytes(model: Any) -> float:
    packed = {unwrap(x.packed) for x in model.modules() if hasattr(x, "packed")}
    return sum(x.nbytes for x in (*packed, *model.parameters())) / 1e9


def _timers(model: Any) -> dict[str, Callable[[], float]]:
    tokens = torch.randint(1000, (1, PROMPT), device="cuda")
    cache = transformers.StaticCache(config=model.config, max_cache_len=CACHED)
    model(tokens[:, :CONTEXT], past_key_values=cache)
    step = {
        "position_ids": torch.full((1, 1), CONTEXT, device="cuda"),
        "attention_mask": (torch.arange(CACHED, device="cuda") <= CONTEXT).view(1, 1, 1, -1),
        "past_key_values": cache,
    }

    def token() -> Any:
        return model(tokens[:, :1], **step)

    def prompt() -> Any:
        return model(tokens, use_cache=False, logits_to_keep=1)

    prompt()
    wait = torch.cuda.synchronize
    return {
        "graph": graph_of([token]),
        "eager": lambda: wall_seconds(token, wait)(CALLS) / CALLS,
        "prompt": lambda: wall_seconds(prompt, wait)(CALLS) / CALLS,
    }


def measure(layers: int) -> Record:
    models, last = {BASE: _model(layers)}, None
    for name, options in SETTINGS.items():
        is_packed = last is not None and last[0] == options["bits"]
        models[name] = convert(copy.deepcopy(last[1] if is_packed else models[BASE]), **options)
        last = options["bits"], models[name]
    rows = {
        name: {"setting": name, "weights": f"{_gigabytes(x):.1f} GB"} for name, x in models.items()
    }
    with torch.inference_mode():
        timers = {name: _timers(x) for name, x in models.items()}
        for task in timers[BASE]:
            times = take_turns({name: x[task] for name, x in timers.items()}, ROUNDS)
            for name, own in times.items():
                ratio, median = speedup(times[BASE], own), statistics.median(own)
                rows[name][task] = f"{ratio:.2f} ({median * 1e3:.1f} ms)"
    libraries = f"torch {torch.__version__}, transformers {transformers.__version__}"
    return Record({"libraries": libraries}, list(rows.values()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.llama", description=__doc__)
    parser.add_argument(
        "--write", action="store_true", help="record it, and rewrite the docs' table"
    )
    options = parser.parse_args()
    record = measure(layers=32)
    print(*(" | ".join(row.values()) for row in record.rows), sep="\n")
    if options.write:
        records.add("gpu-llama", record, torch.cuda.get_device_name())
        pages.write_tables()


if __name__ == "__main__":
    main()
