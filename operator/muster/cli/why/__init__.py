"""`muster why`."""
