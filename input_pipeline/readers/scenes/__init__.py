"""Readers of whole frames, with or without boxes."""
