"""A row of the comparison with PyTorch, and how it is measured."""

import contextvars
import dataclasses
import functools
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import torch
from ml_collections import ConfigDict

from benchmarks.support.measuring import best_times, seconds, working_bytes
from psjax.recipes.stage import Learner, Stage
from psjax.runtime.precision import training_dtype
from psjax.training.step import Stepper

ON_GPU = jax.default_backend() == "gpu"
DEVICE = "cuda" if ON_GPU else "cpu"
DTYPE = training_dtype()
# PyTorch is timed in each, and its best counts.
_PEER_DTYPES = ("float32", "bfloat16") if not ON_GPU and torch.ops.mkldnn._is_mkldnn_bf16_supported() else (DTYPE,)
_peer_dtype = contextvars.ContextVar("peer_dtype", default=DTYPE)
_COLUMNS = "Row", "psjax", "Its type", "PyTorch", "Its setting", "Speed-up", "OpenVINO", "Compiling", "Memory of each"
HEADER = f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|"


class Cost(NamedTuple):
    """Of a compiled program."""

    compile_seconds: float
    working_bytes: int


@dataclasses.dataclass(frozen=True)
class Row:
    """The same work twice. Whoever makes a row has checked that the two agree."""

    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    cost: Cost
    rounds: int = 3
    resnet: Any = None  # PyTorch's, if the work has one. Only then do its precision and compiling matter.
    dtype: str = "float32"  # psjax's
    openvino: Callable[[], Any] | None = None  # the same work with the networks in OpenVINO


def compiled(function: Any, *arguments: Any) -> tuple[Any, Cost]:
    """A jitted function compiled for the arguments, and its cost."""
    programs = []
    taken = seconds(lambda: programs.append(function.lower(*arguments).compile()))
    return programs[0], Cost(taken, working_bytes(programs[0]))


def compiled_step(stage: Stage, config: ConfigDict, learner: Learner, batch: Any) -> tuple[Any, Cost]:
    """The same for a stage's train step, as a function that takes the next step and returns its metrics."""
    stepper = Stepper(stage, config)
    state, batch = stepper.on_devices(stepper.fresh_state(learner)), stepper.batch_on_devices(batch)
    program, cost = compiled(stepper.program, state, batch, stepper.seed)

    def step() -> Any:
        nonlocal state
        state, metrics = jax.block_until_ready(program(state, batch, stepper.seed))
        assert not metrics["failures"]
        return metrics

    return step, cost


def tensor(array: Any) -> torch.Tensor:
    return torch.tensor(np.array(array), device=DEVICE)


def peer_is_bfloat16() -> bool:
    return _peer_dtype.get() == "bfloat16"


def autocast() -> Any:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=peer_is_bfloat16())


def in_openvino(module: torch.nn.Module, example: torch.Tensor) -> Callable[..., torch.Tensor]:
    """A module's output, for the example or its like, in the precision that OpenVINO picks for this CPU."""
    os.environ["CI"] = "true"  # which turns its telemetry off
    import openvino

    with torch.no_grad():
        model = openvino.convert_model(torch.export.export(module.eval(), (example,)))
    model.reshape(list(example.shape))
    program = openvino.compile_model(model, "CPU")
    with torch.no_grad():
        check_agreement("OpenVINO", program(example.numpy())[0], module(example), "bfloat16")
    return lambda x=example: torch.from_numpy(program(x.numpy())[0])


def check_agreement(name: str, ours: Any, theirs: torch.Tensor, dtype: str = DTYPE) -> None:
    """The relative error, in the 2-norm, must be that of rounding."""
    a, b = np.asarray(ours, np.float32), theirs.detach().float().cpu().numpy()
    error = np.linalg.norm(a - b) / np.linalg.norm(b)
    if a.shape != b.shape or not error < {"exact": 1e-9, "float32": 2e-3}.get(dtype, 0.1):
        raise AssertionError(f"{name}: differs from PyTorch by {error:.2g}")


def measure(row: Row, with_compile: bool = False) -> str:
    """A line of the table."""

    def theirs(dtype: str = DTYPE, stance: str = "force_eager") -> None:
        token = _peer_dtype.set(dtype)
        with torch.compiler.set_stance(stance):
            row.theirs()
        _peer_dtype.reset(token)
        if ON_GPU:
            torch.cuda.synchronize()

    settings = {dtype: functools.partial(theirs, dtype) for dtype in (_PEER_DTYPES if row.resnet else ())}
    if with_compile and row.resnet:
        torch.compiler.reset()
        for name, module in row.resnet.named_modules():
            if re.search(r"\blayer\d$", name):
                module.compile(dynamic=False)
        settings |= {f"{dtype}, compiled": functools.partial(theirs, dtype, "default") for dtype in _PEER_DTYPES}
    settings = settings or {"float32": functools.partial(theirs)}
    times = best_times([row.ours, *settings.values(), *filter(None, [row.openvino])], row.rounds)
    ours, (torchs, best) = times[0], min(zip(times[1:], settings, strict=False))
    memory = f"{_size(row.cost.working_bytes)}, {_size(_working_bytes(settings[best]))}"
    cells: tuple[str, ...] = (row.name, _duration(ours), row.dtype, _duration(torchs), best, f"{torchs / ours:.2f}x")
    cells += (_duration(times[-1]) if row.openvino else "", f"{row.cost.compile_seconds:.1f} s", memory)
    return f"| {' | '.join(cells)} |"


def _working_bytes(work: Callable[[], None]) -> int:
    """The most that PyTorch holds at once of what it allocates during the work."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        work()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return int(np.cumsum([0, *(event.nbytes() for event in events if event.name() == "[memory]")]).max())


def _size(count: int) -> str:
    return f"{count / 1e9:.2f} GB" if count >= 1e8 else f"{count / 1e6:.1f} MB"


def _duration(value: float) -> str:
    return f"{value:.2f} s" if value >= 0.1 else f"{value * 1e3:.1f} ms"
