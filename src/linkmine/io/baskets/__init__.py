"""The basket reader and its formats."""
