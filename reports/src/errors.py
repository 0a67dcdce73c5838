"""Exceptions that end a command early. Their messages are printed as they are."""


class BadInput(Exception):
    """The usage is wrong, or a file cannot be used. The exit status is 2."""


class BadEnvironment(Exception):
    """Something that the command needs is missing. The exit status is 3."""
