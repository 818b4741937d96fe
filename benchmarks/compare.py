"""psjax beside PyTorch, on a CPU or a GPU: python -m benchmarks.compare. It needs the `compare` extra."""

import os

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the two share the GPU

import torch

from benchmarks import op_rows
from benchmarks.measuring import hardware, matrix_rate
from benchmarks.rows import DTYPE, HEADER, measure


def main() -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    rate = matrix_rate(DTYPE)
    print(f"{hardware()}, torch {torch.__version__}, {DTYPE}, {rate / 1e9:,.0f} GFLOP/s in a matrix product")
    print(HEADER)
    for row in op_rows.rows():
        print(measure(row, rate), flush=True)


if __name__ == "__main__":
    main()
