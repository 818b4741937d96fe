"""Searching footage with a trained run: index, search and report. None of it needs TensorFlow."""
