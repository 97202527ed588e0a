"""Comparison of a graph with fitted random graph models."""
