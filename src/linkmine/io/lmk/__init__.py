"""The ``.lmk`` file format and its migrations."""
