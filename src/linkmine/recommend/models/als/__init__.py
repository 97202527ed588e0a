"""Alternating least squares and its extensions."""
