"""`muster usage`."""
