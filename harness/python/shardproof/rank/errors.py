"""Exceptions that end a request early. The server turns each into a reply of the protocol."""


class Skip(Exception):
    """This subject, PyTorch release or machine cannot do what the case asks.

    The case is skipped, with the message as the reason.
    """


class HarnessError(Exception):
    """The environment or shardproof's own code failed, and not the code under test.

    The run ends with status 3. The user sees the message without a traceback, so it must be
    complete. The protocol's key for this reply is "fault".
    """


class Crash(Exception):
    """The code under test has left this process unable to go on, as a fatal CUDA error does."""
