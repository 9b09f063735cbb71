"""The error that a command shows to its user, without a traceback."""


class CommandError(Exception):
    """Its message names the cause and the cure."""
