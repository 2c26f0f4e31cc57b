"""Generates the field tables of docs/reference."""
