"""`muster apps`."""
