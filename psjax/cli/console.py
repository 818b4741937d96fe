"""How commands talk: the log on standard error, and a user's mistake as a message without a traceback."""

import logging
import sys
from collections.abc import Callable

from tqdm import tqdm

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import printable

BAD_INPUT = 2


def _say(message: str) -> None:
    tqdm.write("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


class LogAboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(self.format(record))


def run_command(command: Callable[[], int | None]) -> int:
    """Runs a command and returns its exit status."""
    try:
        return command() or 0
    except InputError as error:
        _say(f"error: {error}")
    except OSError as error:
        if isinstance(error, BrokenPipeError):
            return 0
        _say(f"error: {error.filename or 'a file'}: {error.strerror or error}.")
    except KeyboardInterrupt:
        _say("Interrupted. Run the same command to continue.")
        return 130
    return BAD_INPUT
