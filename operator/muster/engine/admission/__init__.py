"""Grants or blocks the next ask."""
