"""Files in and out: the table reader, graph formats, writers and saved files."""
