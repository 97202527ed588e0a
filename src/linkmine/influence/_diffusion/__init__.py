"""Sampling the independent cascade and linear threshold models."""
