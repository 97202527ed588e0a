"""The graph reader and writer, and their formats."""
