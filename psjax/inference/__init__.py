"""Using a trained run: load, index, search, report and export. None of it needs TensorFlow."""
