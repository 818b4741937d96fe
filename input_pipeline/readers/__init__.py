"""One module per format. Each has `read(root, split, options)`, where split is "train" or "test"."""
