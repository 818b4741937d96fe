"""Training person search: the first paper, and adapting it to footage."""
