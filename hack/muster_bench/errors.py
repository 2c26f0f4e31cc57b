"""The one error that the command shows without a traceback."""


class BenchError(Exception):
    """The run cannot go on."""
