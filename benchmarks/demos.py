"""Trains the three demos in the current folder, or goes on with them, and holds each to its bars.

python -m benchmarks.demos
"""

import json
import subprocess
import sys
from pathlib import Path

_BARS = {"demo": {"mAP": 50, "detection_ap": 70}, "demo_reid": {"mAP": 75}, "demo_adapt": {"mAP": 60}}


def main() -> int:
    missed = 0
    for name, bars in _BARS.items():
        subprocess.run([sys.executable, "-m", "psjax.main", f"--config={name}"], check=True)
        files = (Path("runs", name, file) for file in ("metrics_before.json", "metrics.json"))
        before, after = (next(iter(json.loads(file.read_text()).values())) for file in files)
        for metric, bar in bars.items():
            print(f"{name} {metric}: {before[metric]:.1f} -> {after[metric]:.1f}; the bar is {bar}", flush=True)
            missed += after[metric] < max(bar, before[metric])
    return missed


if __name__ == "__main__":
    sys.exit(main())
