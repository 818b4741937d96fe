"""TensorFlow, quiet and kept off the accelerators. Only training data and logging import this."""

import os

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"  # importing JAX has set it to 1
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import tensorflow as tf

tf.config.set_visible_devices([], "GPU")

__all__ = ["tf"]
