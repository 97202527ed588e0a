"""Types of notes that code has to recognise. To users, each is an ordinary string."""


class LossNote(str):
    """Reports input rows or columns that were discarded."""


class NullEndpointNote(str):
    """Reports rows that gave no edge, because an endpoint is null."""


class MirroredEdgesNote(str):
    """Reports that one of the two records of each undirected edge was discarded."""


class MergedEdgesNote(str):
    """Reports how parallel edge records were merged."""

    PREFIX = "Repeated edges ("


class SummaryNote(str):
    """States what a method computed, in one sentence."""
