"""Chooses victims and evicts them."""
