"""A JAX function as ONNX."""

import os

# Unless this is set before it loads, ONNX Runtime stores an identifier of the machine and reports its use to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
