"""Delimited text: its dialect, its tokenizer, and reading it in blocks."""
