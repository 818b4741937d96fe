"""The memory of the first paper's compiled train step, on this machine: python -m benchmarks.search_case"""

from typing import Any

import jax

from benchmarks.support.measuring import hardware, working_bytes
from benchmarks.support.paper_cases import search_case
from psjax.training.step import Stepper


def main() -> None:
    print(hardware())
    for remat in (False, True):
        config, stage, learner, batch = search_case({"remat": str(remat)})
        stepper = Stepper(stage, config)
        program: Any = stepper.program.lower(stepper.fresh_state(learner), batch, stepper.seed).compile()
        total = working_bytes(program) + program.memory_analysis().argument_size_in_bytes
        print(f"batch of 4 on {jax.device_count()} device(s), {remat=}: {total / 1e9:.1f} GB", flush=True)


if __name__ == "__main__":
    main()
