"""Settings for programs that run only a few steps, so that compiling them is most of their time."""

import gc
import importlib.metadata

# These emitters take less than half the time. A flag that XLA does not know is fatal, so only where it was tried.
FLAGS = "--xla_cpu_use_fusion_emitters=false" if importlib.metadata.version("jaxlib").startswith("0.10.") else ""


def collect_garbage_seldom():
    """Tracing makes millions of objects, and at Python's own pace a sixth of its time goes to looking through them."""
    gc.set_threshold(50_000)


if __name__ == "__main__":
    print(FLAGS)
