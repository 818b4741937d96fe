"""`psjax upgrade`."""

from argparse import ArgumentParser, Namespace

from psjax.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_index(parser)


def run(options: Namespace) -> None:
    from psjax.index.header import FORMAT_VERSION
    from psjax.inference.upkeep import upgrade

    upgrade(options.index)
    print(f"The index has format {FORMAT_VERSION}, with its tracks.")
