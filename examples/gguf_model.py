"""Runs a language model from a GGUF file, llama.cpp's format, in transformers.

The weights stay quantised: no matrix is ever expanded to floats. It reads the architectures llama
(which SmolLM and Mistral have too), qwen2 and qwen3, and needs the packages transformers and gguf.
"""

import argparse
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers

import cachegemm
import cachegemm.torch


def with_halves_apart(tensor, heads):
    """Reorder each head's rows. llama.cpp rotates neighbours, and transformers two halves."""
    order = np.arange(len(tensor.data)).reshape(heads, -1, 2).swapaxes(1, 2).ravel()
    return tensor._replace(data=tensor.data[order])


def read_model(path, mode=None):
    config = transformers.AutoConfig.from_pretrained(path.parent, gguf_file=path.name)
    if config.model_type not in ("llama", "qwen2", "qwen3"):
        raise ValueError(f"{path} has the architecture {config.model_type}")
    with torch.device("meta"):  # so that it takes no memory
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    model.model.rotary_emb = type(model.model.rotary_emb)(config)  # its table is not in the file

    known = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers
    )
    names = {known.get_name(x, (".weight", ".bias")): x for x in model.state_dict()}
    heads = {"attn_q": config.num_attention_heads, "attn_k": config.num_key_value_heads}
    values = {}
    for tensor in gguf.GGUFReader(path).tensors:
        role = tensor.name.split(".")[-2]
        if config.model_type == "llama" and role in heads:
            tensor = with_halves_apart(tensor, heads[role])
        is_matrix = tensor.data.ndim == 2
        value = cachegemm.pack(tensor) if is_matrix else torch.tensor(tensor.data)
        values[names.get(tensor.name, tensor.name)] = value  # load refuses a name that is unknown
    return cachegemm.torch.load(model, values, mode=mode).eval()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("prompt", nargs="?", default="The capital of France is")
    options = parser.parse_args()
    path = options.file.absolute()
    model = read_model(path, mode="fast")
    tokenizer = transformers.AutoTokenizer.from_pretrained(path.parent, gguf_file=path.name)
    tokens = model.generate(**tokenizer(options.prompt, return_tensors="pt"), max_new_tokens=24)
    print(tokenizer.decode(tokens[0]))


if __name__ == "__main__":
    main()
