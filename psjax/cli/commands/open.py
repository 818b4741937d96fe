"""`psjax open`."""

import threading
from argparse import ArgumentParser, Namespace

from psjax.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_index(parser)
    parser.add_argument("--port", type=arguments.port, default=0, metavar="N", help="default: any that is free")


def run(options: Namespace) -> None:
    from psjax.inference.page.server import PageServer

    server = PageServer(options.index, options.port)
    print(f"Open this in a browser on this machine. Ctrl+C stops it.\n{server.address}", flush=True)
    threading.Thread(target=server.answers.warm_up).start()
    server.run()
