"""The documented entry points for using a run on footage. None of them needs TensorFlow."""
