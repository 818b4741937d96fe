"""Which number type this machine's convolutions use."""

import os
import re
import sys
from pathlib import Path

import jax

from input_pipeline.common.errors import InputError

DTYPES = ("float32", "bfloat16", "int8")
_FIRST_FAST_JAX = (0, 12)  # before it, a CPU is slow in int8, and at bfloat16's gradients


def training_dtype(choice: str = "auto", suits_cpu_bfloat16: bool = False) -> str:
    """Resolves "auto": bfloat16 on an accelerator that computes in it, or on such a CPU for a recipe that it suits."""
    if choice != "auto":
        return choice
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        # Processes on different processors would choose differently.
        is_wanted = suits_cpu_bfloat16 and jax.process_count() == 1 and os.environ.get("PSJAX_DTYPE") != "float32"
        is_narrow = is_wanted and _has_narrow_types() and jax.__version_info__ >= _FIRST_FAST_JAX
    else:
        is_narrow = not re.fullmatch(r"[1-7]\.\d", getattr(device, "compute_capability", ""))  # before Ampere
    return "bfloat16" if is_narrow else "float32"


def inference_dtype(choice: str = "auto", suits_int8: bool = True) -> str:
    """Resolves "auto": the type that PSJAX_DTYPE names, or else the fastest on this machine that suits a model."""
    origin = "The dtype"
    if choice == "auto":
        origin, choice = "PSJAX_DTYPE", os.environ.get("PSJAX_DTYPE") or "auto"
    if choice not in ("auto", *DTYPES):
        raise InputError(f"{origin} is {choice!r}. Choose auto, {', '.join(DTYPES)}.")
    if choice == "auto" and jax.default_backend() == "cpu" and _has_narrow_types():
        return "int8" if suits_int8 and jax.__version_info__ >= _FIRST_FAST_JAX else "bfloat16"
    return training_dtype(choice)


def _has_narrow_types() -> bool:
    return {"avx512_bf16", "avx512_vnni"} <= _cpu_flags()


def _cpu_flags() -> set[str]:
    return set(Path("/proc/cpuinfo").read_text().split()) if sys.platform == "linux" else set()
