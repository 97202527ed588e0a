"""Compressed sparse row matrices, their construction, and graph traversal over them."""
