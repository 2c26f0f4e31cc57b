"""The decision core. It is told facts and the time, and does no I/O."""
