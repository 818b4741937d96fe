"""Trainings in processes of their own, forked from one that has imported JAX and TensorFlow once."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

from psjax.cli.process import collect_garbage_seldom

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["psjax.main", "psjax.training.experiment", "input_pipeline.batches.tensorflow_cpu", "clu.metric_writers"]
)


def _start(devices):
    import jax

    collect_garbage_seldom()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)


def on_devices(count, function):
    """`function()` in a process with this many CPU devices."""
    with ProcessPoolExecutor(1, _CONTEXT, _start, (count,)) as pool:
        return pool.submit(function).result()


def _train(arguments, environment, devices, pipe):
    import jax

    from psjax.main import main

    os.environ.update(environment)
    _start(devices)
    for descriptor in (1, 2):
        os.dup2(pipe.fileno(), descriptor)
    status = main(arguments)
    if not status:
        jax.distributed.shutdown()  # a forked process skips the exit hook that waits for the others
    sys.exit(status)


class Training:
    """`python -m psjax.main` with these arguments, in the current folder. It has what the tests use of Popen."""

    def __init__(self, arguments, devices=1, **environment):
        reader, writer = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_train, args=(arguments, os.environ | environment, devices, writer))
        with reader, writer:
            self._process.start()
            self.stdout = open(os.dup(reader.fileno()))  # noqa: PTH123, SIM115

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def communicate(self, timeout):
        self._process.join(timeout)
        self.kill()
        with self.stdout:
            return self.stdout.read(), None
