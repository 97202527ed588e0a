"""The vector reader and its formats."""
