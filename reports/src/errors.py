"""The ways in which a command ends early. A message is ready to print."""


class BadInput(Exception):
    """Bad usage, or a file that cannot be used: status 2."""


class BadEnvironment(Exception):
    """Something that the command needs is missing: status 3."""
