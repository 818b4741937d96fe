"""The PyTorch programs that psjax is timed against."""
