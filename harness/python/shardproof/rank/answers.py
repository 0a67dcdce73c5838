"""The ways to decline a request."""


class Skip(Exception):
    """This release or subject cannot do what the case asks. The message is the reason."""


class Fault(Exception):
    """The environment or the rank library failed. The message is all that the user needs."""


class Crash(Exception):
    """The code under test has left this process unable to go on, as a CUDA fault does."""
