"""Generating and testing association rules."""
