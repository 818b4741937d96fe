"""What `load` returns: a network with its variables, NumPy in and NumPy out."""
