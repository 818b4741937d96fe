"""One module for each of `psjax.cli.COMMANDS`."""
