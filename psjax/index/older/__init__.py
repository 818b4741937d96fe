"""Indexes of formats 1 and 2: reading them as they are, and storing them in the current format."""
