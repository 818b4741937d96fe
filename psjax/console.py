"""How commands talk: the log on standard error, and a user's mistake as a message without a traceback."""

import logging
import sys
from collections.abc import Callable

from tqdm import tqdm

from input_pipeline.errors import InputError

BAD_INPUT = 2


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def run_command(command: Callable[[], int | None]) -> int:
    """Runs a command and returns its exit status."""
    for package in ("psjax", "input_pipeline"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_AboveProgressBars()], False
        logger.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.ERROR)  # Orbax and TFDS
    try:
        return command() or 0
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
    except OSError as error:
        if isinstance(error, BrokenPipeError):
            return 0
        print(f"error: {error.filename or 'a file'}: {error.strerror or error}.", file=sys.stderr)
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to continue.", file=sys.stderr)
        return 130
    return BAD_INPUT
