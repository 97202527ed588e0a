"""Laplacian linear solvers, eigensolvers and k-means."""
