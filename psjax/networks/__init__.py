"""Flax modules. They take plain fields, and keep what is not a parameter in named collections."""
