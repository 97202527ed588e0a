"""Containers, and the encoding of ids and tables into them."""
