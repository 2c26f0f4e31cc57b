"""The one kind of failure that is shown to the user as a message, with no traceback."""


class SandboxError(Exception):
    pass
