"""Which number type this machine's convolutions use."""

import os
import re
import sys
from pathlib import Path

import jax

from input_pipeline.errors import InputError

DTYPES = ("float32", "bfloat16", "int8")
_FIRST_FAST_INT8 = (0, 12)  # the JAX release from which a CPU multiplies int8 faster than bfloat16


def training_dtype(choice: str = "auto") -> str:
    """Resolves "auto": bfloat16 on an accelerator that computes in it, and otherwise float32."""
    if choice != "auto":
        return choice
    device = jax.local_devices()[0]
    is_before_ampere = re.fullmatch(r"[1-7]\.\d", getattr(device, "compute_capability", ""))
    return "float32" if device.platform == "cpu" or is_before_ampere else "bfloat16"


def inference_dtype(choice: str = "auto", suits_int8: bool = True) -> str:
    """Resolves "auto": the type that PSJAX_DTYPE names, or else the fastest on this machine that suits a model."""
    origin = "The dtype"
    if choice == "auto":
        origin, choice = "PSJAX_DTYPE", os.environ.get("PSJAX_DTYPE") or "auto"
    if choice not in ("auto", *DTYPES):
        raise InputError(f"{origin} is {choice!r}. Choose auto, {', '.join(DTYPES)}.")
    if choice == "auto" and jax.default_backend() == "cpu" and {"avx512_bf16", "avx512_vnni"} <= _cpu_flags():
        return "int8" if suits_int8 and jax.__version_info__ >= _FIRST_FAST_INT8 else "bfloat16"
    return training_dtype(choice)


def _cpu_flags() -> set[str]:
    return set(Path("/proc/cpuinfo").read_text().split()) if sys.platform == "linux" else set()
