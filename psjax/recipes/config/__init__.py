"""The parts of a config: checks of its fields, variants and overrides, and the papers' tables."""
