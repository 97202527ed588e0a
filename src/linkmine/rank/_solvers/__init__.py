"""Iterative solvers for the spectral centralities."""
