"""Convolution, and the forms in which a CPU computes it."""
