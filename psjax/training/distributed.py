"""Joining the processes of one training."""

import logging
import os

import jax

from input_pipeline.common.errors import InputError


def join_processes() -> None:
    """Under Slurm, JAX finds the others itself; elsewhere three environment variables say where they are."""
    jax.config.update("jax_enable_preemption_service", False)  # the loop handles SIGTERM
    count, index = (os.environ.get(name) for name in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID"))
    try:
        jax.distributed.initialize(
            num_processes=int(count) if count else None, process_id=int(index) if index else None
        )
    except ValueError as error:
        raise InputError(
            f"--distributed needs Slurm, or JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and JAX_PROCESS_ID ({error})"
        ) from error
    if jax.process_index():
        for package in ("psjax", "input_pipeline"):
            logging.getLogger(package).setLevel(logging.WARNING)
