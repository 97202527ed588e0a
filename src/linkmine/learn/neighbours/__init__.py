"""Nearest-neighbour search and similarity graphs."""
