"""Session-based and next-item models."""
