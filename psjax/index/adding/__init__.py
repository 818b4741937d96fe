"""Turning footage into observations, in this process or on a Dask cluster."""
