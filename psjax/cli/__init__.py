"""The `psjax` command: arguments in, one call out. Nothing heavy is imported until they are parsed."""

from collections.abc import Sequence

from psjax.cli.arguments import build_parser
from psjax.cli.training import parse_overrides


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build_parser()
    options, rest = parser.parse_known_args(arguments)
    if options.command == "adapt":
        options.overrides = parse_overrides(parser, rest)
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    from psjax.cli import commands
    from psjax.cli.console import run_command

    return run_command(lambda: getattr(commands, options.command)(options))
