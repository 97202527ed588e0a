"""Matrix factorisation models other than ALS."""
