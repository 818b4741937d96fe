"""Labelling a target with a model's own results."""
