"""The `psjax` command: arguments in, one call out. Nothing heavy is imported until they are parsed."""

from collections.abc import Sequence

from psjax.cli.arguments import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    from psjax.cli import commands
    from psjax.cli.console import run_command

    return run_command(lambda: getattr(commands, options.command)(options))
