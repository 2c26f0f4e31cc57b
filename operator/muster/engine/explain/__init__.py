"""Reasons and estimates."""
