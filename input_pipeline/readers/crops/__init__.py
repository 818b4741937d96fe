"""Readers of crops, each of one person."""
