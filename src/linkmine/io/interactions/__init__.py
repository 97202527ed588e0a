"""The reader of ratings and events."""
