"""The result type of all analyses, and its formatting and plotting."""
