"""Using a trained run on footage: detect, index, search, people, reports and the page. None of it needs TensorFlow."""
