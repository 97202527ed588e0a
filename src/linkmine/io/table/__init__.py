"""Tables from any source, and the parsers of their cells."""
