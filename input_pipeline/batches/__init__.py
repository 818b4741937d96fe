"""Training sets prepared once, and their batches. Only this folder needs TensorFlow."""
