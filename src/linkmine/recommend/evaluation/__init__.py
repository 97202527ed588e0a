"""Offline evaluation and model selection."""
