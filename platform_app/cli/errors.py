"""The error that a command shows to its user, without a traceback."""


class CommandError(Exception):
    """An expected failure of a command. The message names the cause and the cure."""
