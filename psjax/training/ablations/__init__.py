"""Tables of runs: training their rows, and comparing their scores."""
