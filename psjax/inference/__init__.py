"""Using a trained run: load, index, search, report and export. None of it needs TensorFlow."""

DEFAULT_STRIDE = 5  # frames of a video from one indexed frame to the next
