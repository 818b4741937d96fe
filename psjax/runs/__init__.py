"""A run on disk: its config, checkpoints and network spec, their migrations, and safe writing."""
