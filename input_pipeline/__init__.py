"""Datasets, from the files as distributed to training batches. Nothing here imports psjax."""
