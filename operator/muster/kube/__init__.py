"""Talking to the API server: client, list-and-watch, Lease and write queue."""
