"""`muster doctor`."""
