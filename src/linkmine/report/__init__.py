"""A self-contained HTML report on a data set: its summary statistics and main findings."""

from linkmine.report.page import render, write

__all__ = ["render", "write"]
