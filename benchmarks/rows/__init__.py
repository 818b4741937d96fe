"""The groups of rows of `benchmarks.compare`."""
