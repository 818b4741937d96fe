"""A network with its variables, run on images of any size: NumPy in, NumPy out."""
