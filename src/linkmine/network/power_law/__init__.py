"""Fitting and testing discrete power laws."""
