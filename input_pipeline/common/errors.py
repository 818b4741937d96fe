"""The error for mistakes that a user can mend."""


class InputError(Exception):
    """Bad input. The message names the file or setting, the cause and the fix; commands print it alone."""
