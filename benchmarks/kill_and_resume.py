"""Kills a training at random moments and checks that it ends exactly as an undisturbed one does.

    python -m benchmarks.kill_and_resume FOLDER [--kills=10] --config=demo [--config.FIELD=VALUE ...]

Each of the two runs prepares its data and compiles afresh, in its own part of the new FOLDER.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from psjax.runs import checkpoints

_POLL_SECONDS = 0.02


class Training:
    """One training command, to start again and again."""

    def __init__(self, arguments: list[str], folder: Path) -> None:
        folder.mkdir(parents=True)
        self.run, self._log = folder / "run", folder / "log.txt"
        self._command = [sys.executable, "-m", "psjax.main", *arguments, f"--workdir={self.run}"]
        self._environment = os.environ | {"PSJAX_CACHE": str(folder / "cache")}

    def saved_step(self) -> int:
        return max(checkpoints.steps(self.run), default=0)

    def last_words(self) -> str:
        return (self._log.read_text().splitlines() or ["nothing yet"])[-1]

    def finish(self) -> dict[int, float]:
        """Runs to the end. Returns the second at which each checkpoint appeared, and the end's under -1."""
        process, start, times = self._start(), time.monotonic(), {0: 0.0}
        while self._alive(process):
            times.setdefault(self.saved_step(), time.monotonic() - start)
        return times | {-1: time.monotonic() - start}

    def kill(self, step: int, delay: float) -> bool:
        """Kills the command `delay` seconds after it has checkpoint `step`. False if it had ended by then."""
        process = self._start()
        while self.saved_step() < step and self._alive(process):
            pass
        deadline = time.monotonic() + delay
        while time.monotonic() < deadline and self._alive(process):
            pass
        process.kill()
        return process.wait() < 0

    def _start(self) -> subprocess.Popen[bytes]:
        with self._log.open("w") as log:
            return subprocess.Popen(self._command, env=self._environment, stdout=log, stderr=log)

    def _alive(self, process: subprocess.Popen[bytes]) -> bool:
        time.sleep(_POLL_SECONDS)
        if process.poll():
            sys.exit(self._log.read_text())
        return process.returncode is None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    options, arguments = parser.parse_known_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists. Name a new folder.")
    calm, troubled = (Training(arguments, options.folder.absolute() / name) for name in ("undisturbed", "killed"))
    times, rng = calm.finish(), random.Random(options.seed)
    length = times.pop(-1)
    print(f"undisturbed: {length:.0f} s", flush=True)
    moments = [0, *sorted(rng.uniform(0, length) for _ in range(options.kills))]
    for number, (previous, moment) in enumerate(itertools.pairwise(moments), 1):
        step = max(step for step, appeared in times.items() if appeared <= moment)
        delay = moment - max(times[step], previous)  # no time is spent twice, or the run would end before the kills do
        while not troubled.kill(step, delay):
            delay /= 2
        print(f"kill {number}, at checkpoint {troubled.saved_step()}, after: {troubled.last_words()}", flush=True)
    troubled.finish()
    sums = [checkpoints.restore(each.run, "model", "state").info["checksums"] for each in (calm, troubled)]
    print(f"checksums: {sums[0]} and {sums[1]}\n{'identical' if sums[0] == sums[1] else 'DIFFERENT'}")
    return int(sums[0] != sums[1])


if __name__ == "__main__":
    sys.exit(main())
