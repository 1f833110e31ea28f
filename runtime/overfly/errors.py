"""Failures that are shown to the user as one line, with no traceback."""


class OverflyError(Exception):
    """Something went wrong that the user can act on. The message names the cause and the fix."""

    exit_status = 1


class InputError(OverflyError):
    """A file, option or setting is wrong."""

    exit_status = 2
