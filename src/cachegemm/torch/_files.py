"""`save` and `load`: a converted model in one safetensors file.

A plain tensor is stored under its name, and so is the b of a packed weight that is not quantised. A
quantised one is stored as NAME.integers, NAME.scale and NAME.offset, in the form of its pickle. The
metadata's entry "cachegemm" is JSON: the version, the ties, a record for each packed weight, and
each tensor's CRC-32.
"""

from __future__ import annotations

import errno
import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .. import _checks
from .._base import _files, _options
from .._base._packed import unwrap
from .._ops._packed import Packed, pack, squeezed, unsqueezed
from ._choice import identity
from ._convert import check_model, checked_form
from ._filling import Source, entries_of, fill
from ._stored import _Stored, as_tensor, packed_behind
from ._weight import Weight

_Model = TypeVar("_Model", bound=nn.Module)
_VERSION = 1  # rises whenever an earlier release would misread a file


def save(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Write a model's packed weights, at their own size, and its other parameters and buffers.

    The file appears whole or not at all, so after an error an earlier one is still there.
    """
    from safetensors import SafetensorError
    from safetensors.torch import save_file

    check_model(model)
    tensors: dict[str, Tensor] = {}
    first_names: dict[Any, str] = {}
    storages: set[int] = set()  # safetensors refuses tensors that share one
    contents: dict[str, Any] = {"version": _VERSION, "ties": {}, "packed": {}}
    for name, module, key, tensor in entries_of(model):
        if nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise ValueError(f"{name} has no values to save: it is lazy, or on the meta device")
        is_packed = isinstance(tensor, Weight) and key not in module._parameters | module._buffers
        first = first_names.setdefault((identity(tensor), is_packed), name)
        if first != name:
            contents["ties"][name] = first
        elif is_packed:
            contents["packed"][name] = _take_apart(tensor.stored, name, tensors)  # type: ignore[attr-defined]
        else:
            tensors[name] = _alone(tensor, storages)
    contents["checksums"] = {name: _checksum(x) for name, x in tensors.items()}
    with _files.replacing(Path(os.fsdecode(path))) as draft:
        permissions = draft.stat().st_mode
        try:
            save_file(tensors, draft, {"format": "pt", "cachegemm": json.dumps(contents)})
        except SafetensorError as error:
            raise OSError(f"{os.fspath(path)!r} cannot be written: {error}") from None
        draft.chmod(permissions)  # safetensors makes a private file of its own


def _checksum(tensor: Tensor) -> int:
    if not tensor.numel():
        return 0
    return zlib.crc32(
        _checks.memory_of(tensor.cpu().as_strided([tensor.numel()], [1]).view(torch.uint8))
    )


def _alone(tensor: Tensor, storages: set[int]) -> Tensor:
    """Return the values in a storage that they fill, and that is not yet among `storages`."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if type(tensor) is Tensor and tensor.is_contiguous():
        storage = tensor.untyped_storage()
        if storage.nbytes() == tensor.nbytes and storage.data_ptr() not in storages:
            storages.add(storage.data_ptr())
            return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _take_apart(stored: _Stored, name: str, tensors: dict[str, Tensor]) -> dict[str, Any]:
    """Add a packed weight's arrays to `tensors`, and return its record."""
    storage, form = unwrap(packed_behind(stored.handle)), stored.form
    record = {
        "shape": storage.shape,
        "dtype": str(stored.handle.dtype).removeprefix("torch."),
        "transposed": stored.transposed,
        "mode": stored.mode,
        "form": [None if form.dtype is None else form.dtype.name, form.bits, form.group],
    }
    if parts := storage.to_quantised():
        record |= {"bits": parts.bits, "group": parts.group, "offset": parts.offset is not None}
        arrays = {
            f"{name}.integers": squeezed(parts.q, parts.bits),
            f"{name}.scale": parts.scale,
            f"{name}.offset": parts.offset,
        }
    else:
        arrays = {name: storage.to_numpy()}
    tensors |= {key: as_tensor(x).contiguous() for key, x in arrays.items() if x is not None}
    return record


def load(
    model: _Model,
    path: str | os.PathLike[str] | Mapping[str, Tensor | Packed],
    *,
    mode: str | None = None,
) -> _Model:
    """Fill a model from a file of `save`, converting its layers as they were, and return it.

    Args:
        model: A model of the same architecture, converted or not. It may be on the meta device.
        path: The file. Or a dict like a `state_dict`, in which a weight may be a `Packed`.
        mode: The mode of every product; by default the one that was saved.

    Raises:
        ValueError: The file is damaged, or does not fit the model, which is then unchanged.
    """
    check_model(model)
    chosen_mode = None if mode is None else _options.mode(mode)
    # Neither inference_mode nor a `with torch.device("meta")` around the call is meant for these.
    with torch.inference_mode(False), torch.device("cpu"):
        source = Source.of_mapping(path) if isinstance(path, Mapping) else _read(os.fsdecode(path))
        fill(model, source, chosen_mode)
    return model


def _read(path: str) -> Source:
    from safetensors import SafetensorError, safe_open

    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    try:
        # A mapped file would count as memory, and its tensors would change if it were overwritten.
        with safe_open(path, "pt", backend="pread") as file:
            contents = _contents(file.metadata(), path)
            try:
                return _assemble(file, contents, repr(path))
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                cause = f"it lacks {error}" if isinstance(error, KeyError) else error
                raise ValueError(f"{path!r} is damaged: {cause}") from None
    except SafetensorError as error:
        raise ValueError(
            f"{path!r} is truncated, damaged or no safetensors file: {error}"
        ) from None


def _contents(metadata: dict[str, str] | None, path: str) -> Any:
    if "cachegemm" not in (metadata or {}):
        raise ValueError(
            f"{path!r} was not written by cachegemm.torch.save; load it as usual, and convert"
        )
    try:
        contents = json.loads(metadata["cachegemm"])  # type: ignore[index]
        is_later = contents["version"] > _VERSION
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{path!r} is damaged: its metadata have no version") from None
    if is_later:
        raise ValueError(
            f"{path!r} has version {contents['version']} of the format, and this release reads up "
            f"to {_VERSION}; upgrade cachegemm"
        )
    return contents


def _assemble(file: Any, contents: Any, subject: str) -> Source:
    unread = dict.fromkeys(file.keys())

    def read(name: str) -> Any:
        del unread[name]
        tensor = file.get_tensor(name)
        if _checksum(tensor) != contents["checksums"][name]:
            raise ValueError(f"the values of {name} do not match their checksum")
        return tensor

    values: dict[str, Any] = {}
    for name, record in contents["packed"].items():
        if "bits" in record:
            q, scale = (_checks.memory_of(read(f"{name}.{x}")) for x in ("integers", "scale"))
            offset = _checks.memory_of(read(f"{name}.offset")) if record["offset"] else None
            packed = unsqueezed(
                q, tuple(record["shape"]), scale, offset, record["bits"], record["group"]
            )
        else:
            packed = pack(read(name))
        like = torch.empty(0, dtype=getattr(torch, record["dtype"]), device="cpu")
        mode = None if record["mode"] is None else _options.mode(record["mode"])
        values[name] = _Stored(
            packed, like, checked_form(*record["form"]), mode, record["transposed"]
        )
    values |= {name: read(name) for name in list(unread)}
    values |= {name: values[first] for name, first in contents["ties"].items()}
    return Source(values, subject, is_complete=True)
