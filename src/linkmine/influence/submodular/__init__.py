"""Greedy maximisation of monotone submodular functions."""
