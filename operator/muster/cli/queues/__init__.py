"""`muster queues`."""
