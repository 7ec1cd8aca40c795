"""The error for a mistake that the user can mend."""


class UserError(Exception):
    """Names the thing, the value and the way out. Commands print it as one line, without a traceback."""
