"""Settings for programs that run only a few steps, so that compiling them is most of their time."""

import importlib.metadata

# These emitters take less than half the time. A flag that XLA does not know is fatal, so only where it was tried.
FLAGS = "--xla_cpu_use_fusion_emitters=false" if importlib.metadata.version("jaxlib").startswith("0.10.") else ""


if __name__ == "__main__":
    print(FLAGS)
