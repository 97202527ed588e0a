"""Schema inference: the kind of data in a table, its layout, and the role of each column."""
