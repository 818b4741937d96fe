"""A row of the comparison with PyTorch, and how it is measured."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measuring import best_times, program_gigabytes, seconds
from psjax.devices import compute_dtype

ON_GPU = jax.default_backend() == "gpu"
DEVICE = "cuda" if ON_GPU else "cpu"
DTYPE = compute_dtype()
HEADER = "| Row | psjax | PyTorch | Speed-up | Compiling | psjax memory | Matrix rate |\n" + "|---" * 7 + "|"


class Cost(NamedTuple):
    """Of a compiled program."""

    compile_seconds: float
    gigabytes: float


@dataclasses.dataclass(frozen=True)
class Row:
    """The same work twice. Whoever makes a row has checked that the two agree."""

    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    cost: Cost
    rounds: int = 3


def compiled(function: Any, *arguments: Any) -> tuple[Any, Cost]:
    """A jitted function compiled for the arguments, and its cost."""
    programs = []
    taken = seconds(lambda: programs.append(function.lower(*arguments).compile()))
    return programs[0], Cost(taken, program_gigabytes(programs[0]))


def tensor(array: Any) -> torch.Tensor:
    return torch.tensor(np.array(array), device=DEVICE)


def autocast() -> Any:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=DTYPE == "bfloat16")


def check_agreement(name: str, ours: Any, theirs: torch.Tensor, tolerance: float | None = None) -> None:
    """The relative error, in the 2-norm, must be that of rounding."""
    a, b = np.asarray(ours, np.float32), theirs.detach().float().cpu().numpy()
    error = np.linalg.norm(a - b) / np.linalg.norm(b)
    if a.shape != b.shape or not error < (tolerance or (0.1 if ON_GPU else 2e-3)):
        raise AssertionError(f"{name}: psjax and PyTorch differ by {error:.2g}")


def measure(row: Row, matrix_rate: float) -> str:
    """A line of the table. The matrix rate counts the operations of PyTorch's products and convolutions."""

    def theirs() -> None:
        row.theirs()
        if ON_GPU:
            torch.cuda.synchronize()

    with FlopCounterMode(display=False) as counter:  # this is also PyTorch's warm-up
        theirs()
    ours, torchs = best_times([row.ours, theirs], row.rounds)
    share = f"{counter.get_total_flops() / ours / matrix_rate:.0%}" if counter.get_total_flops() else "-"
    cells = (row.name, _duration(ours), _duration(torchs), f"{torchs / ours:.2f}x", f"{row.cost.compile_seconds:.1f} s")
    return "| " + " | ".join((*cells, f"{row.cost.gigabytes:.2f} GB", share)) + " |"


def _duration(value: float) -> str:
    return f"{value:.2f} s" if value >= 0.1 else f"{value * 1e3:.1f} ms"
