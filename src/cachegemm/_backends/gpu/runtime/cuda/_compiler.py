"""Compiles the kernels with NVRTC, which needs no GPU, and keeps the results on disk."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import platformdirs
from cuda.bindings import nvrtc

from ....._base import _files
from ....._base._errors import BackendUnavailableError
from ...codegen._programs import Source

_DIGEST_BYTES = hashlib.sha256().digest_size


@cache
def _prelude() -> str:
    return resources.files(__package__).joinpath("prelude.cuh").read_text()


@cache
def version() -> tuple[int, ...]:
    try:
        return tuple(nvrtc.nvrtcVersion()[1:])
    except (RuntimeError, OSError) as error:
        raise BackendUnavailableError(
            'the CUDA backend needs NVIDIA\'s compiler NVRTC: pip install "cachegemm[cuda]"'
        ) from error


def _options(capability: tuple[int, int], source: Source) -> list[bytes]:
    options = [
        f"-arch=sm_{capability[0]}{capability[1]}{'a' * (capability == (9, 0))}",  # "a" for wgmma
        "-std=c++17",
        "-default-device",
        "-fmad=false",  # each FMA is written out, so that bits are the CPU's
        "-w",
        f"-DLARGE_LOCAL_BYTES={source.large_local_bytes}",
    ]
    if source.registers is not None:
        options.append(f"-maxrregcount={source.registers}")
    return [option.encode() for option in options]


def _fetch(program: Any, get_size: Any, get: Any) -> bytes:
    room = bytearray(get_size(program)[1])
    get(program, room)
    return bytes(room)


def _compile(text: bytes, options: list[bytes]) -> bytes:
    status, program = nvrtc.nvrtcCreateProgram(text, b"cachegemm.cu", 0, [], [])
    try:
        if status or (status := nvrtc.nvrtcCompileProgram(program, len(options), options)[0]):
            log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            reason = log.rstrip(b"\0\n").decode(errors="replace") or status.name
            raise BackendUnavailableError(f"NVRTC cannot compile a kernel for this GPU: {reason}")
        return _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _seal(name: str, code: bytes) -> bytes:
    """Return the digest that opens a cache file. It shows damage, and a file under a wrong name."""
    return hashlib.sha256(name.encode() + code).digest()


def _path(name: str) -> Path:
    return platformdirs.user_cache_path("cachegemm") / "cuda" / name


def _store(name: str, code: bytes) -> None:
    _path(name).parent.mkdir(parents=True, exist_ok=True)
    with _files.replacing(_path(name)) as draft:
        draft.write_bytes(_seal(name, code) + code)


def machine_code(capability: tuple[int, int], source: Source) -> bytes:
    """Return a program as the driver loads it. A cache that fails in any way only costs time."""
    text, options = (_prelude() + source.text).encode(), _options(capability, source)
    name = hashlib.sha256(repr((version(), options)).encode() + text).hexdigest()
    with suppress(OSError, RuntimeError):  # the second for a user without a home
        stored = _path(name).read_bytes()
        if stored[:_DIGEST_BYTES] == _seal(name, stored[_DIGEST_BYTES:]):
            return stored[_DIGEST_BYTES:]
    code = _compile(text, options)
    with suppress(OSError, RuntimeError):
        _store(name, code)
    return code
