"""Graph-based semi-supervised learning."""
