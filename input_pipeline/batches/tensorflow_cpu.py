"""TensorFlow and TFDS, quiet and kept off the accelerators. Only training data and logging import this."""

import os

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"  # importing JAX has set it to 1
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import tensorflow as tf
import tensorflow_datasets as tfds

tf.config.set_visible_devices([], "GPU")
tfds.core.utils.gcs_utils._is_gcs_disabled = True  # TFDS would look every dataset's name up online
tfds.display_progress_bar(False)

__all__ = ["tf", "tfds"]
