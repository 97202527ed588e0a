"""Tokenization and sentence embeddings."""
