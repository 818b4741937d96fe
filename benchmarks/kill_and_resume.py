"""Kills a training at random moments and checks that it ends exactly as an undisturbed one does.

python -m benchmarks.kill_and_resume --kills 10 --config=demo [--config.FIELD=VALUE ...]
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from psjax import checkpoints


def train(arguments: list[str], folder: Path, limit: float | None = None) -> bool:
    """Whether the run finished before `limit` seconds, when it is killed. It prepares its data afresh in `folder`."""
    command = [sys.executable, "-m", "psjax.main", *arguments, f"--workdir={folder / 'run'}"]
    environment = (
        {"JAX_COMPILATION_CACHE_DIR": str(folder.parent / "compiled")} | os.environ | {"PSJAX_CACHE": str(folder)}
    )
    try:
        finished = subprocess.run(command, env=environment, timeout=limit, capture_output=True, text=True)
    except subprocess.TimeoutExpired:
        return False
    if finished.returncode:
        sys.exit(finished.stderr)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options, arguments = parser.parse_known_args()
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as temporary:
        calm, troubled = Path(temporary) / "calm", Path(temporary) / "troubled"
        start = time.monotonic()
        train(arguments, calm)
        longest, kills = 0.4 * (time.monotonic() - start), 0
        while kills < options.kills:
            limit = rng.uniform(1, longest)
            if train(arguments, troubled, limit):
                longest = limit  # too late to kill this one; later starts can still be killed
            else:
                kills += 1
                print(
                    f"kill {kills} after {limit:.1f} s; checkpoints: {checkpoints.steps(troubled / 'run')}", flush=True
                )
        train(arguments, troubled)
        sums = [checkpoints.restore(folder / "run", "model", "state").info["checksums"] for folder in (calm, troubled)]
    print(
        f"undisturbed: {sums[0]}\nkilled {kills} times: {sums[1]}\n{'identical' if sums[0] == sums[1] else 'DIFFERENT'}"
    )
    return int(sums[0] != sums[1])


if __name__ == "__main__":
    sys.exit(main())
