"""State and query logic that all recommenders share."""
