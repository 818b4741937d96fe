"""A small rendered world of walking figures, written in the formats of real datasets."""
